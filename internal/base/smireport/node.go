package smireport

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/gputl/gputl/collector/gpu"
)

// A node is a line of a text report or an element of an XML one. Both forms
// become the same kind of tree, though their names differ.
type node struct {
	name, value string
	// label is the name as the report has it.
	label    string
	children []*node
}

// maxDepth is well past that of any report, and keeps a hostile file from exhausting the stack.
const maxDepth = 32

// normalise turns "GPU T.Limit Temp" into "gpu_t_limit_temp".
func normalise(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}), "_")
}

// all returns the children with a name.
func (n *node) all(name string) (found []*node) {
	if n == nil {
		return nil
	}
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

// child returns the first child with the first of the names that one has.
func (n *node) child(names ...string) *node {
	for _, name := range names {
		for i := 0; n != nil && i < len(n.children); i++ {
			if n.children[i].name == name {
				return n.children[i]
			}
		}
	}
	return nil
}

// below is child at any depth. Drivers keep adding levels above the same fields.
func (n *node) below(name string) *node {
	if found := n.child(name); found != nil || n == nil {
		return found
	}
	for _, c := range n.children {
		if found := c.below(name); found != nil {
			return found
		}
	}
	return nil
}

// noValue holds the starts of what nvidia-smi prints where it has no reading.
var noValue = []string{
	"N/A", "[", "ERR!", "Unknown Error", "Not Supported", "Not Found", "Not available", "Insufficient", "Invalid Argument",
	"Function Not Found", "Requested functionality", "GPU is lost", "GPU requires reset", "Corrupted infoROM", "System is not",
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
		c := n.below(name)
		if c == nil {
			continue
		}
		suffix := strings.TrimLeft(c.value, "-0123456789.")
		v, err := strconv.ParseFloat(strings.TrimSuffix(c.value, suffix), 64)
		if convert := u[strings.TrimSpace(suffix)]; err == nil && convert != nil {
			return gpu.Some(convert(v))
		}
	}
	return gpu.Value{}
}

func (n *node) integer(name string) gpu.Optional[int] {
	i, err := strconv.Atoi(n.text(name))
	if err != nil || i < 0 {
		return gpu.Optional[int]{}
	}
	return gpu.Some(i)
}

var flagWords = map[string]bool{"Enabled": true, "Yes": true, "Active": true, "Disabled": false, "No": false, "Not Active": false}

// flag returns the first of the named fields, at any depth, that says yes or no.
func (n *node) flag(names ...string) gpu.Flag {
	for _, name := range names {
		if c := n.below(name); c != nil {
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
		if c.name != "processes" && c.name != "accounted_processes" && (strings.HasPrefix(strings.TrimPrefix(c.value, "["), words) || c.says(words)) {
			return true
		}
	}
	return false
}
