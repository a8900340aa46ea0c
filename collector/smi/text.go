package smi

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

var gpuHeading = regexp.MustCompile(`^GPU ([0-9A-Fa-f]+:[0-9A-Fa-f]+:[0-9A-Fa-f]+\.[0-7])$`)

var partOfHeading = regexp.MustCompile(`\nG(P(U( [0-9A-F:]*\.?)?)?)?\s*$`)

// parseText returns a tree for each report in the text. Each GPU is a child
// named "gpu", whose value is its address.
func parseText(text string) (roots []*node, err error) {
	type level struct {
		indent int
		node   *node
	}
	var root *node
	var open []level // From the current GPU down to the last line.
	for line := range strings.Lines(text) {
		content := strings.TrimSpace(line)
		if content == "" {
			continue
		}
		indent := indentOf(line)
		for len(open) > 0 && open[len(open)-1].indent >= indent {
			open = open[:len(open)-1]
		}
		name, value, _ := strings.Cut(content, ":")
		n := &node{name: normalise(name), value: strings.TrimSpace(value)}

		switch heading := gpuHeading.FindStringSubmatch(content); {
		case len(open) >= maxDepth:
		case len(open) > 0:
			parent := open[len(open)-1].node
			parent.children = append(parent.children, n)
			open = append(open, level{indent, n})
		case strings.Contains(content, "=NVSMI LOG="):
			root = &node{value: content}
			roots = append(roots, root)
		case heading != nil, n.name == "attached_gpus", n.name == "driver_version" && root == nil:
			if root == nil { // People leave the banner out when they paste.
				root = &node{}
				roots = append(roots, root)
			}
			if heading != nil {
				n.name, n.value = "gpu", heading[1]
				open = append(open, level{indent, n})
			}
			root.children = append(root.children, n)
		case root != nil && n.name != "gpu":
			root.children = append(root.children, n)
		}
	}
	// Other text names a driver version too, such as that of "nvidia-smi --version".
	// A bug report also has that of "nvidia-smi -q --unit", which has the same banner.
	roots = slices.DeleteFunc(roots, func(root *node) bool {
		return root.child("gpu", "attached_gpus") == nil && (root.value == "" || root.child("attached_units") != nil)
	})
	if len(roots) > 0 && partOfHeading.MatchString(text[max(0, len(text)-40):]) {
		return nil, cutShort("it ends in the heading of a GPU")
	}
	lost := len(unreachable(text))
	for _, root := range roots {
		if err := checkWhole(root, lost); err != nil {
			return nil, err
		}
	}
	return roots, nil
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
			return cutShort("nothing is indented under GPU %s (or the report has lost its indentation)", address)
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
