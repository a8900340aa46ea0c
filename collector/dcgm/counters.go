package dcgm

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/gputl/gputl/internal/base/series"
	"github.com/gputl/gputl/internal/base/suggest"
	"github.com/gputl/gputl/internal/base/textfile"
)

// Counters say which fields are exported, under which type and help.
type Counters struct {
	metrics, labels []line
	warnings        []string
}

type line struct {
	name   string
	field  *field
	family *series.Family
}

// Warnings has a sentence for each field of the file that cannot be supplied.
func (c *Counters) Warnings() []string { return slices.Clone(c.warnings) }

func (c *Counters) add(name string, f *field, k kind, help string) {
	if k == label {
		c.labels = append(c.labels, line{name: name, field: f})
	} else {
		c.metrics = append(c.metrics, line{name, f, series.NewForeignFamily(name, help, k == counter)})
	}
}

func defaultCounters() *Counters {
	c := &Counters{}
	for _, f := range allFields() {
		if f.usually != optIn {
			c.add(f.names[0], f, f.usually, f.help)
		}
	}
	return c
}

// ParseCounters reads one of dcgm-exporter's counters files, whose lines are
// "FIELD, type, help". It fails only on a malformed line, or if no metric is left.
func ParseCounters(r io.Reader) (*Counters, error) {
	c, fields, seen := &Counters{}, allFields(), map[string]bool{}
	lines := bufio.NewScanner(textfile.NewReader(r))
	lines.Split(splitLines)
	number := 1
	for ; lines.Scan(); number++ {
		written, k, help, err := parseLine(lines.Text())
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		f, name := findField(fields, written)
		if name == "" || seen[name] {
			continue
		}
		seen[name] = true
		switch {
		case f == nil:
			c.warn(number, name, "gputl cannot supply it"+hint(name, fields))
		case k != label && f.text != nil:
			c.warn(number, name, "it is text, so its type must be label")
		case k == label && f.series != nil, k != gauge && k != counter && k != label:
			c.warn(number, name, "its type must be gauge or counter")
		default:
			c.add(name, f, k, cmp.Or(help, f.help))
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("line %d: %w", number, err)
	}
	if len(c.metrics) == 0 {
		return nil, errors.New(strings.Join(append(c.warnings, "it names no metric that can be supplied"), "; "))
	}
	return c, nil
}

// findField looks up a name in any case, and returns it as dcgm-exporter spells it, since Prometheus's names are
// case-sensitive. An unknown name has no field, and comes back in upper case.
func findField(fields []*field, written string) (*field, string) {
	for _, f := range fields {
		for _, name := range f.names {
			if strings.EqualFold(name, written) {
				return f, name
			}
		}
	}
	return nil, strings.ToUpper(written)
}

func (c *Counters) warn(number int, name, why string) {
	c.warnings = append(c.warnings, fmt.Sprintf("line %d: %s is left out: %s", number, name, why))
}

// hint names only a slip of a letter or two, since many of DCGM's real names are nearly alike.
func hint(name string, fields []*field) string {
	for _, f := range fields {
		if suggest.IsSlip(name, f.names[0]) {
			return "; the nearest that it can is " + f.names[0]
		}
	}
	return ""
}

// splitLines also ends a line at a lone carriage return, as some spreadsheets do.
func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	if i := slices.Index(data, '\r'); i >= 0 && i+1 < len(data) && data[i+1] != '\n' && !slices.Contains(data[:i], '\n') {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

var fieldName = regexp.MustCompile(`^\w{1,128}$`)

// parseLine returns no name for a line that is blank or a comment.
func parseLine(text string) (name string, k kind, help string, err error) {
	// A spreadsheet quotes a comment that has a comma, and saves a blank line as commas.
	if bare := strings.TrimLeft(strings.TrimSpace(text), "\",; \t"); bare == "" || bare[0] == '#' {
		return "", "", "", nil
	}
	parts := strings.SplitN(strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", ""), "\uFFFD"), ",", 3)
	if len(parts) < 3 {
		return "", "", "", fmt.Errorf("%.80q is not of the form FIELD, type, help", text)
	}
	name, k, help = unquote(parts[0]), kind(strings.ToLower(unquote(parts[1]))), unquote(strings.TrimRight(parts[2], ", \t"))
	if strings.HasPrefix(strings.ToUpper(name), "DCGM_EXP_") && k != counter { // dcgm-exporter takes any type for these.
		k = gauge
	}
	switch {
	case !fieldName.MatchString(name):
		err = fmt.Errorf("%.80q is not the name of a field", name)
	case !slices.Contains([]kind{gauge, counter, label, "histogram", "summary"}, k):
		err = fmt.Errorf("the type of %s is gauge, counter or label, not %.40q", name, k)
	}
	return name, k, help, err
}

func unquote(text string) string {
	if text = strings.TrimSpace(text); len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"' {
		return strings.TrimSpace(strings.ReplaceAll(text[1:len(text)-1], `""`, `"`))
	}
	return text
}
