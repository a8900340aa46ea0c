package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

// width is the number of columns that output keeps to.
const width = 80

// A printer writes text for people. All that it is given is made safe for a terminal.
type printer struct {
	w      io.Writer
	colour bool
	err    error // The first failure to write.
}

func newPrinter(f *os.File) *printer {
	return &printer{w: f, colour: isScreen(f) && os.Getenv("NO_COLOR") == ""}
}

func isScreen(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

// unsafe reports whether a terminal would act on a character, or let it reorder the text.
func unsafe(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func safe(text string) string {
	return strings.Map(func(r rune) rune {
		if unsafe(r) {
			return '\uFFFD'
		}
		return r
	}, text)
}

// escapeUnsafe is safe for indented JSON, which leaves some of those characters as they are.
func escapeUnsafe(json string) string {
	var b strings.Builder
	for _, r := range json {
		if r != '\n' && unsafe(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// A style is the parameter of an ANSI colour code.
type style string

const (
	plain  style = ""
	bold   style = "1"
	dim    style = "2"
	red    style = "1;31"
	green  style = "32"
	yellow style = "33"
)

// A cell is text in one style.
type cell struct {
	text  string
	style style
}

func cells(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, text := range texts {
		row[i].text = text
	}
	return row
}

func (p *printer) write(text string) {
	if _, err := io.WriteString(p.w, text); p.err == nil {
		p.err = err
	}
}

func (p *printer) paint(s style, text string) string {
	if !p.colour || s == plain {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

func (p *printer) blank() { p.write("\n") }

func (p *printer) line(s style, format string, args ...any) {
	p.wrap("", cell{fmt.Sprintf(format, args...), s})
}

// wrap prints a label and then text, whose further lines are indented to match.
func (p *printer) wrap(label string, c cell) {
	label = safe(label)
	indent := strings.Repeat(" ", uniseg.StringWidth(label))
	line := ""
	for word := range strings.FieldsSeq(safe(c.text)) {
		if line != "" && len(indent)+uniseg.StringWidth(line+" "+word) > width {
			p.write(label + p.paint(c.style, line) + "\n")
			label, line = indent, ""
		}
		line = strings.TrimPrefix(line+" "+word, " ")
	}
	p.write(label + p.paint(c.style, line) + "\n")
}

// section prints a table after a blank line, or nothing if it has no rows.
func (p *printer) section(heading []string, rows [][]cell, elastic ...int) {
	if len(rows) > 0 {
		p.blank()
		p.table(heading, rows, elastic...)
	}
}

// table prints aligned rows under a heading. If they are too wide, the elastic columns are cut, in their order.
func (p *printer) table(heading []string, rows [][]cell, elastic ...int) {
	const gap, narrowest = 2, 10
	head := cells(heading...)
	for i := range head {
		head[i].style = bold
	}
	rows = append([][]cell{head}, rows...)
	widths, total := make([]int, len(heading)), gap*(len(heading)-1)
	for i := range widths {
		for _, row := range rows {
			row[i].text = safe(row[i].text)
			widths[i] = max(widths[i], uniseg.StringWidth(row[i].text))
		}
		total += widths[i]
	}
	for _, i := range elastic {
		excess := max(0, min(total-width, widths[i]-narrowest))
		widths[i], total = widths[i]-excess, total-excess
	}
	for _, row := range rows {
		var line strings.Builder
		for i, c := range row {
			text := cut(c.text, widths[i])
			line.WriteString(p.paint(c.style, text) + strings.Repeat(" ", widths[i]-uniseg.StringWidth(text)+gap))
		}
		p.write(strings.TrimRight(line.String(), " ") + "\n")
	}
}

// cut shortens text to a number of columns.
func cut(text string, columns int) string {
	if uniseg.StringWidth(text) <= columns {
		return text
	}
	kept := ""
	for g := uniseg.NewGraphemes(text); g.Next() && uniseg.StringWidth(kept)+g.Width() < columns; {
		kept += g.Str()
	}
	return kept + "…"
}
