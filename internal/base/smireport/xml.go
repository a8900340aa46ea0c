package smireport

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

var (
	// The start of a line, since a process in a text report could have this for its name.
	xmlStart = regexp.MustCompile(`(?m)(?:^\s*|\?>\s*|\.dtd">\s*)<nvidia_smi_log[\s>]|^\s*<!DOCTYPE nvidia_smi_log`)
	// A process chooses its name, so whatever stands in this line is text, escaped or not.
	processName = regexp.MustCompile(`(?m)^[ \t]*<process_name>.*</process_name>`)
)

// parseXML returns a tree for each report in the text, in the shape that parseText gives.
func parseXML(text string) (roots []*node, err error) {
	const open = "<nvidia_smi_log"
	if !strings.Contains(text, open) {
		return nil, cutShort("it ends before the first GPU")
	}
	text = processName.ReplaceAllStringFunc(text, func(element string) string {
		name := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(element), "<process_name>"), "</process_name>")
		return "<process_name>" + strings.ReplaceAll(name, "<", "&lt;") + "</process_name>"
	})
	for offset := 0; ; {
		start := strings.Index(text[offset:], open)
		if start < 0 {
			return roots, nil
		}
		offset += start
		root, length, err := parseElement(text[offset:])
		var syntax *xml.SyntaxError
		switch {
		case err != nil && !strings.Contains(text[offset:], "</nvidia_smi_log>"):
			return nil, cutShort("the XML has no end")
		case errors.As(err, &syntax):
			return nil, fmt.Errorf("line %d is not valid XML: %s", strings.Count(text[:offset], "\n")+syntax.Line, syntax.Msg)
		case err != nil:
			return nil, fmt.Errorf("not valid XML: %w", err)
		}
		roots, offset = append(roots, root), offset+length
	}
}

// parseElement parses the element with which text starts, and returns its length.
func parseElement(text string) (*node, int, error) {
	decoder := xml.NewDecoder(strings.NewReader(text))
	decoder.Strict = false // For a bare & in a name.
	type level struct {
		tag  string
		node *node
		text []byte
	}
	var open []level
	for {
		token, err := decoder.RawToken()
		if err != nil {
			return nil, 0, err
		}
		switch t := token.(type) {
		case xml.StartElement:
			if len(open) == maxDepth {
				return nil, 0, errors.New("elements are nested too deeply")
			}
			n := &node{name: strings.ToLower(t.Name.Local), label: t.Name.Local}
			if len(t.Attr) > 0 && n.name == "gpu" {
				n.value = t.Attr[0].Value
			}
			if len(open) > 0 {
				parent := open[len(open)-1].node
				parent.children = append(parent.children, n)
			}
			open = append(open, level{tag: t.Name.Local, node: n})
		case xml.CharData:
			if len(open) > 0 && len(open[len(open)-1].node.children) == 0 {
				open[len(open)-1].text = append(open[len(open)-1].text, t...)
			}
		case xml.EndElement:
			if len(open) == 0 {
				return nil, 0, io.ErrUnexpectedEOF
			}
			last := open[len(open)-1]
			if last.tag != t.Name.Local {
				line, _ := decoder.InputPos()
				return nil, 0, &xml.SyntaxError{Line: line, Msg: fmt.Sprintf("<%s> is closed by </%s>", last.tag, t.Name.Local)}
			}
			if last.node.value == "" && len(last.node.children) == 0 {
				last.node.value = strings.TrimSpace(string(last.text))
			}
			if open = open[:len(open)-1]; len(open) == 0 {
				return last.node, int(decoder.InputOffset()), nil
			}
		}
	}
}
