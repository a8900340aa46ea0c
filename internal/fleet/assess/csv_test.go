package assess

import (
	"strings"
	"testing"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestNamesStayText(t *testing.T) {
	for _, c := range []struct{ name, want string }{
		{"=1+1", "'=1+1"}, {" @a", " '@a"}, {"a;\"-1", "a;\"'-1"}, {"\t=a", "\ufffd=a"}, {"a-b=c", "a-b=c"}, {"図", "図"},
	} {
		Equal(t, "in a spreadsheet", inert(c.name), c.want)
	}
	var page strings.Builder
	Check((&Report{Owners: []*Row{{Name: "<script>"}}, Timeline: make([]Hours, 3)}).WriteHTML(&page))
	Equal(t, "on the page", strings.Contains(page.String(), "<script>") || strings.Contains(page.String(), "NaN"), false)
}

func TestTheLongestNameSetsThePrice(t *testing.T) {
	prices := []Price{Must(ParsePrice("H100 PCIe=2")), Must(ParsePrice("h100 = 3")), Must(ParsePrice("1"))}
	for model, want := range map[string]int{"NVIDIA H100 PCIe": 0, "NVIDIA H100 80GB HBM3": 1, "NVIDIA GH100": 2} {
		Equal(t, model, priceOf(prices, model), want)
	}
	for _, text := range []string{"H100", "H100=$2", "H100=2,50", "H100=-1", "H100=NaN"} {
		_, err := ParsePrice(text)
		Equal(t, text+" is refused", err != nil, true)
	}
}
