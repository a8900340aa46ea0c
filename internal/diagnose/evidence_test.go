package diagnose

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestAFindingQuotesOnlyItsCause(t *testing.T) {
	value := regexp.MustCompile(`(?:: |>)(\w+)`)
	for _, form := range []string{"txt", "xml"} {
		var c Case
		c.Read(form, bytes.NewReader(Must(os.ReadFile("../../collector/smi/testdata/h200-610."+form))))
		got := map[string]string{}
		for _, f := range Must(c.Conclude()).GPUs[0].Health.Findings {
			for _, line := range f.Lines {
				got[f.Reason] = strings.TrimSpace(got[f.Reason] + " " + value.FindStringSubmatch(line + ": none")[1])
			}
		}
		Equal(t, form+" uncorrected", got["uncorrected"], "2 3 20")
		Equal(t, form+" sram_threshold", got["sram_threshold"], "Yes")
		Equal(t, form+" remap_pending", got["remap_pending"], "Yes")
	}
}
