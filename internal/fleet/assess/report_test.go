package assess

import (
	"strings"
	"testing"

	"github.com/gputl/gputl/collector/gpu"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestNamesStayTextInASpreadsheet(t *testing.T) {
	for name, want := range map[string]string{
		"=1+1":   "'=1+1",
		" @a":    " '@a",
		"a;\"-1": "a;\"'-1",
		"\t=a":   "\ufffd=a",
		"a-b=c":  "a-b=c",
		"図":      "図",
	} {
		Equal(t, name+" escaped", escapeFormula(name), want)
	}
}

func TestNamesStayTextOnThePage(t *testing.T) {
	report := Report{Owners: []*Row{{Name: "<script>"}}, Timeline: make([]Hours, 3)}
	var page strings.Builder
	Check(report.WriteHTML(&page))
	Contains(t, "page", page.String(), "&lt;script&gt;")
	Lacks(t, "page", page.String(), "<script>", "NaN")
}

func TestCSV(t *testing.T) {
	report := Report{Total: Row{
		Name:      "all",
		Hours:     Hours{Owned: 20, Used: 2, Idle: 3, Free: 4, Faulted: 5, Unobserved: 6, Unmeasured: 1},
		EnergyKWh: gpu.Some(0.5),
	}}
	var text strings.Builder
	Check(report.WriteCSV(&text))
	Equal(t, "CSV", text.String(), "group,name,owned_hours,used_hours,idle_hours,free_hours,faulted_hours,"+
		"unobserved_hours,unmeasured_hours,energy_kwh,cost,idle_cost\n"+
		"total,all,20.0000,2.0000,3.0000,4.0000,5.0000,6.0000,1.0000,0.5000,,\n")
}
