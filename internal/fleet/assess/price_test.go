package assess

import (
	"testing"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestTheLongestNameSetsThePrice(t *testing.T) {
	prices := []Price{Must(ParsePrice("H100 PCIe=2")), Must(ParsePrice("h100 = 3")), Must(ParsePrice("1"))}
	for model, want := range map[string]int{"NVIDIA H100 PCIe": 0, "NVIDIA H100 80GB HBM3": 1, "NVIDIA GH100": 2} {
		Equal(t, model, priceIndex(prices, model), want)
	}
}

func TestMalformedPrices(t *testing.T) {
	for _, text := range []string{"H100", "H100=$2", "H100=2,50", "H100=-1", "H100=NaN"} {
		_, err := ParsePrice(text)
		ErrorContains(t, "error for "+text, err, "--price", text)
	}
}

func TestNotesOnPricesThatDoNotMatch(t *testing.T) {
	report := Report{Models: []*Row{{Name: "NVIDIA H100"}, {Name: "Tesla T4"}}}
	report.noteUnmatchedPrices([]Price{{Model: "H100", PerHour: 2.5}, {Model: "A100", PerHour: 1.1}})
	DeepEqual(t, "notes", report.Notes, []string{
		"--price A100=1.1 applies to none of these GPUs.",
		"The costs leave out these models, which have no --price: Tesla T4.",
	})
}
