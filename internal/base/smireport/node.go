package smireport

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/gputl/gputl/collector/gpu"
)

// A node is a line of a text report or an element of an XML one. Both forms
// become the same kind of tree, though their names differ.
// The methods that look up fields take a nil node for an empty section.
type node struct {
	// name is normalised, as in "gpu_t_limit_temp".
	name  string
	value string
	// label is the name as the report has it.
	label    string
	children []*node
}

// maxDepth is well past that of any report, and keeps a hostile file from exhausting the stack.
const maxDepth = 32

// normalise turns "GPU T.Limit Temp" into "gpu_t_limit_temp".
func normalise(name string) string {
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), isSeparator), "_")
}

// singleSpaced returns text with one space between its words, and none around them.
func singleSpaced(text string) string { return strings.Join(strings.Fields(text), " ") }

// all returns the children with a name.
func (n *node) all(name string) []*node {
	if n == nil {
		return nil
	}
	var found []*node
	for _, c := range n.children {
		if c.name == name {
			found = append(found, c)
		}
	}
	return found
}

// set gives the field at a path a value, and adds what is missing on the way.
func (n *node) set(value string, path ...string) {
	for _, name := range path {
		next := n.child(name)
		if next == nil {
			next = &node{name: name}
			n.children = append(n.children, next)
		}
		n = next
	}
	n.value = value
}

// child tries the names in order, and returns the first child that has one of them, or nil.
func (n *node) child(names ...string) *node {
	if n == nil {
		return nil
	}
	for _, name := range names {
		for _, c := range n.children {
			if c.name == name {
				return c
			}
		}
	}
	return nil
}

// descendant is like child, but looks at any depth. Drivers keep adding levels above the same fields.
func (n *node) descendant(name string) *node {
	if n == nil {
		return nil
	}
	if found := n.child(name); found != nil {
		return found
	}
	for _, c := range n.children {
		if found := c.descendant(name); found != nil {
			return found
		}
	}
	return nil
}

// noValue holds the starts of what nvidia-smi prints where it has no reading.
var noValue = []string{
	"N/A", "[", "ERR!", "Unknown Error", "Not Supported", "Not Found", "Not available", "Insufficient",
	"Invalid Argument", "Function Not Found", "Requested functionality", "GPU is lost", "GPU requires reset",
	"Corrupted infoROM", "System is not",
}

// text returns the value of the first named child that has one, or "".
func (n *node) text(names ...string) string {
	for _, name := range names {
		if c := n.child(name); c.hasValue() {
			return c.value
		}
	}
	return ""
}

func (n *node) hasValue() bool {
	if n == nil || n.value == "" {
		return false
	}
	for _, start := range noValue {
		if strings.HasPrefix(n.value, start) {
			return false
		}
	}
	return true
}

// A unit converts a number with one of these suffixes to the base unit.
type unit map[string]func(float64) float64

func times(factor float64) func(float64) float64 {
	return func(v float64) float64 { return v * factor }
}

func over(divisor float64) func(float64) float64 {
	return func(v float64) float64 { return v / divisor }
}

var (
	count   = unit{"": times(1)}
	lanes   = unit{"x": times(1)}
	ratio   = unit{"%": over(100)}
	celsius = unit{"C": times(1)}
	watts   = unit{"W": times(1)}
	hertz   = unit{"MHz": times(1e6)}
	seconds = unit{"us": over(1e6)}
	size    = unit{"MiB": times(1 << 20), "GiB": times(1 << 30)}
	rate    = unit{"KB/s": times(1e3), "MB/s": times(1e6), "KiB/s": times(1 << 10), "MiB/s": times(1 << 20)}
)

// number returns the first of the named fields, at any depth, that holds a number in the unit.
func (n *node) number(u unit, names ...string) gpu.Value {
	for _, name := range names {
		c := n.descendant(name)
		if c == nil {
			continue
		}
		suffix := strings.TrimLeft(c.value, "-0123456789.")
		v, err := strconv.ParseFloat(strings.TrimSuffix(c.value, suffix), 64)
		convert := u[strings.TrimSpace(suffix)]
		if err == nil && convert != nil {
			return gpu.Some(convert(v))
		}
	}
	return gpu.Value{}
}

func (n *node) integer(name string) gpu.Optional[int] { return parseIndex(n.text(name)) }

// parseIndex reads a whole number that is not negative.
func parseIndex(text string) gpu.Optional[int] {
	i, err := strconv.Atoi(text)
	if err != nil || i < 0 {
		return gpu.Optional[int]{}
	}
	return gpu.Some(i)
}

var flagWords = map[string]bool{
	"Enabled":    true,
	"Yes":        true,
	"Active":     true,
	"Disabled":   false,
	"No":         false,
	"Not Active": false,
}

// flag returns the first of the named fields, at any depth, that says yes or no.
func (n *node) flag(names ...string) gpu.Flag {
	for _, name := range names {
		if c := n.descendant(name); c != nil {
			if on, ok := flagWords[c.value]; ok {
				return gpu.Some(on)
			}
		}
	}
	return gpu.Flag{}
}

// says reports whether any field below n, apart from what processes call themselves, starts with the words.
func (n *node) says(words string) bool {
	for _, c := range n.children {
		if c.name == "processes" || c.name == "accounted_processes" {
			continue
		}
		if c.valueStartsWith(words) || c.says(words) {
			return true
		}
	}
	return false
}

// valueStartsWith ignores the bracket that CSV puts before an error.
func (n *node) valueStartsWith(words string) bool {
	return strings.HasPrefix(strings.TrimPrefix(n.value, "["), words)
}
