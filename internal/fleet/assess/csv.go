package assess

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/gputl/gputl/collector/gpu"
)

// Number writes a figure with about as many digits as it deserves.
func Number(v float64) string {
	switch {
	case v == 0 || v >= 100:
		return strconv.FormatFloat(v, 'f', 0, 64)
	case v >= 10:
		return strconv.FormatFloat(v, 'f', 1, 64)
	}
	return strconv.FormatFloat(v, 'f', 2, 64)
}

// Amount is Number for what may be absent.
func Amount(v gpu.Value) string {
	if n, ok := v.Get(); ok {
		return Number(n)
	}
	return "-"
}

// WriteCSV writes a row for the total, each model and each owner.
func (r *Report) WriteCSV(w io.Writer) error {
	records := [][]string{{
		"group", "name", "owned_hours", "used_hours", "idle_hours", "free_hours", "faulted_hours", "unobserved_hours", "unmeasured_hours", "energy_kwh", "cost", "idle_cost",
	}}
	add := func(group string, rows ...*Row) {
		for _, row := range rows {
			record := []string{group, inert(row.Name)}
			for _, v := range []gpu.Value{
				gpu.Some(row.Owned), gpu.Some(row.Used), gpu.Some(row.Idle), gpu.Some(row.Free), gpu.Some(row.Faulted), gpu.Some(row.Unobserved),
				gpu.Some(row.Unmeasured), row.EnergyKWh, row.Cost, row.IdleCost,
			} {
				if record = append(record, ""); v.Present() {
					record[len(record)-1] = strconv.FormatFloat(v.Or(0), 'f', 4, 64)
				}
			}
			records = append(records, record)
		}
	}
	add("total", &r.Total)
	add("model", r.Models...)
	add("owner", r.Owners...)
	return csv.NewWriter(w).WriteAll(records)
}

// inert keeps a spreadsheet from taking a name for a formula. In some locales it
// splits at semicolons whatever the quotes, so what follows one is a start too.
func inert(name string) string {
	var text strings.Builder
	atStart := true
	for _, r := range name {
		if unicode.IsControl(r) {
			r = '\uFFFD'
		}
		if atStart && strings.ContainsRune("=+-@＝＋－＠", r) {
			text.WriteByte('\'')
		}
		text.WriteRune(r)
		atStart = r == ';' || atStart && (unicode.IsSpace(r) || r == '"')
	}
	return text.String()
}
