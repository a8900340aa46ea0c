package smireport

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

var gpuHeading = regexp.MustCompile(`^GPU\s+([0-9A-Fa-f]+:[0-9A-Fa-f]+:[0-9A-Fa-f]+\.[0-7])$`)

var partOfHeading = regexp.MustCompile(`\nG(P(U( [0-9A-F:]*\.?)?)?)?\s*$`)

// omission matches what people put in place of the lines that they leave out.
var omission = regexp.MustCompile(`^[\[(<]? ?(?:\.{2,}|…|(?i:snip+(?:ped)?|truncated|omitted|cut))[ .…]*[\])>]?$`)

// gap is a line that stands for text between two parts of a report. It ends a GPU's lines.
const gap = "\x00"

// A textLine is a line of a text report.
type textLine struct {
	indent  int
	content string
	node    *node
}

func (l textLine) isOmission() bool { return omission.MatchString(l.content) }

// endsGPU reports whether a line cannot belong to the GPU above it.
func (l textLine) endsGPU() bool {
	return l.content == gap || gpuHeading.MatchString(l.content) || strings.Contains(l.content, "=NVSMI LOG=") ||
		l.node.name == "attached_gpus" || l.node.name == "driver_version"
}

// splitLines returns the lines that have text. A field that was wrapped at its colon is joined.
func splitLines(text string) (lines []textLine) {
	for line := range strings.Lines(text) {
		content, indent := strings.Join(strings.Fields(line), " "), indentOf(line)
		if content == "" {
			continue
		}
		if last := len(lines) - 1; last >= 0 && continuesField(lines[last].content, content) {
			content, indent = lines[last].content+" "+content, lines[last].indent
			lines = lines[:last]
		} else if last >= 0 && wholeValue(lines[last].node.value, content) != "" {
			content, indent = lines[last].node.label+" : "+wholeValue(lines[last].node.value, content), lines[last].indent
			lines = lines[:last]
		}
		label, value, _ := strings.Cut(content, ":")
		n := &node{name: normalise(label), label: strings.TrimSpace(label), value: strings.TrimSpace(value)}
		lines = append(lines, textLine{indent, content, n})
	}
	return lines
}

// gravestValues are those that must still be read if a line was wrapped in the middle of them.
var gravestValues = []string{
	"Yes", "Active", "In Progress", "Not Started", "Unhealthy", "Limited Capacity", "Insufficient Resources", "Reset", "Reboot",
	"Drain P2P", "Drain and Reset", "GPU is lost", "GPU requires reset", "Unknown Error", "Unlicensed", "Unlicensed (Restricted)",
}

// wholeValue returns the value that a start and a rest make together, or "".
func wholeValue(start, rest string) string {
	if start == "" || len(rest) > 30 || strings.Contains(rest, ":") {
		return ""
	}
	joined := strings.ReplaceAll(start+rest, " ", "")
	for _, value := range gravestValues {
		if strings.ReplaceAll(value, " ", "") == joined {
			return value
		}
	}
	return ""
}

func continuesField(before, line string) bool {
	if strings.HasPrefix(line, ":") {
		return !strings.Contains(before, ":")
	}
	isValue := line != gap && !strings.Contains(line, ":") && !isSection(normalise(line))
	return strings.HasSuffix(before, " :") && isValue
}

// readText returns a tree for each report in the text. Each GPU is a child named "gpu", whose value is its address.
// Sections that stand under no GPU's heading are returned apart, each run of them as a GPU with no address.
func readText(text string) (roots, loose []*node) {
	var root *node
	for lines := splitLines(text); len(lines) > 0; {
		line, n := lines[0], lines[0].node
		heading := gpuHeading.FindStringSubmatch(line.content)
		// People leave the banner out when they paste.
		startsReport := root == nil && (heading != nil || n.name == "attached_gpus" || n.name == "driver_version")
		if isBanner := strings.Contains(line.content, "=NVSMI LOG="); isBanner || startsReport {
			root = &node{}
			roots = append(roots, root)
			if isBanner {
				root.value = line.content
			}
		}
		taken := 1
		switch {
		case heading != nil:
			body := linesOfGPU(line, lines[1:])
			root.children = append(root.children, &node{name: "gpu", value: heading[1], children: nest(body)})
			taken += len(body)
		case beginsFragment(n.name), homeOf(n) != nil:
			body := untilEndOfGPU(lines)
			loose = append(loose, &node{name: "gpu", children: nestByName(body)})
			taken = len(body)
		case root != nil && n.name != "gpu":
			root.children = append(root.children, n)
		}
		lines = lines[taken:]
	}
	// Other text names a driver version too, such as that of "nvidia-smi --version".
	// A bug report also has that of "nvidia-smi -q --unit", which has the same banner.
	roots = slices.DeleteFunc(roots, func(root *node) bool {
		return root.child("gpu", "attached_gpus") == nil && (root.value == "" || root.child("attached_units") != nil)
	})
	return roots, loose
}

// parseText is readText for reports that must be whole.
func parseText(text string) ([]*node, error) {
	roots, _ := readText(text)
	return roots, checkText(text, roots)
}

func checkText(text string, roots []*node) error {
	if len(roots) > 0 && partOfHeading.MatchString(text[max(0, len(text)-40):]) {
		return cutShort("it ends in the heading of a GPU")
	}
	lost := len(unreachable(text))
	for _, root := range roots {
		if err := checkWhole(root, lost); err != nil {
			return err
		}
	}
	return nil
}

func untilEndOfGPU(lines []textLine) []textLine {
	if end := slices.IndexFunc(lines, textLine.endsGPU); end >= 0 {
		return lines[:end]
	}
	return lines
}

// linesOfGPU returns those of the lines that belong to a heading. If they are indented, they end where that does.
func linesOfGPU(heading textLine, lines []textLine) []textLine {
	lines = untilEndOfGPU(lines)
	isOutside := func(l textLine) bool { return l.indent <= heading.indent && !l.isOmission() }
	if end := slices.IndexFunc(lines, isOutside); end > 0 && !lines[0].isOmission() {
		return lines[:end]
	}
	return lines
}

// nest returns the fields of a GPU as trees. It goes by indentation, unless that is damaged or headings may be missing.
func nest(lines []textLine) []*node {
	inSection := false
	for i, l := range lines {
		inSection = inSection || isSection(l.node.name)
		lacksHeading := !inSection && homeOf(l.node) != nil
		isFlat := i > 0 && l.indent <= lines[i-1].indent && slices.Contains(sections[lines[i-1].node.name], l.node.name) &&
			lines[i-1].node.value == ""
		if isFlat || lacksHeading || l.isOmission() {
			return nestByName(lines)
		}
	}
	top := textLine{indent: -1, node: &node{}}
	open := []textLine{top}
	for _, l := range lines {
		for open[len(open)-1].indent >= l.indent {
			open = open[:len(open)-1]
		}
		if len(open) < maxDepth {
			parent := open[len(open)-1].node
			parent.children = append(parent.children, l.node)
			open = append(open, l)
		}
	}
	return top.node.children
}

func indentOf(line string) (columns int) {
	for _, c := range line {
		switch c {
		case ' ':
			columns++
		case '\t':
			columns += 4
		default:
			return columns
		}
	}
	return columns
}

func cutShort(format string, args ...any) error {
	return fmt.Errorf("the report is cut short: "+format, args...)
}

// checkWhole tells a report that was cut short. The text has no end mark, so this goes by what must be there.
func checkWhole(root *node, lost int) error {
	gpus := root.all("gpu")
	attached, counted := root.integer("attached_gpus").Get()
	switch {
	case len(gpus) == 0 && lost == 0 && (!counted || attached > 0):
		return cutShort("it ends before the first GPU")
	case len(gpus) > 1 && len(gpus)+lost < attached: // With -i, a whole report holds one GPU of many.
		return cutShort("it counts %d GPUs, but holds %d", attached, len(gpus))
	}
	for _, g := range gpus {
		address, _ := gpu.ParsePCIBusID(g.value)
		if len(g.children) == 0 {
			return cutShort("nothing follows the heading of GPU %s", address)
		}
		// With -d, a whole report has only some sections, and then no product name.
		const firstField = "product_name"
		if !strings.HasPrefix(firstField, g.children[0].name) {
			continue
		}
		processes := g.child("processes")
		if processes == nil && g.says("GPU is lost") {
			continue
		}
		if processes == nil || processes.value == "" && !lastProcessIsWhole(processes) {
			return cutShort("GPU %s breaks off before the end of its list of processes", address)
		}
	}
	return nil
}

func lastProcessIsWhole(processes *node) bool {
	if len(processes.children) == 0 {
		return false
	}
	last := processes.children[len(processes.children)-1]
	memory := last.child("used_gpu_memory")
	return memory != nil && memory.value != "" && (!memory.hasValue() || last.number(size, "used_gpu_memory").Present())
}
