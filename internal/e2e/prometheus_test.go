package e2e

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	. "github.com/gputl/gputl/internal/testkit"
)

// A prometheus is a real one, which scrapes one target.
type prometheus struct{ v1.API }

func startPrometheus(t *testing.T, target string) prometheus {
	dir, address := t.TempDir(), freeAddress()
	// The interval leaves room for the one scrape that waits 3 s for a hung GPU.
	config := WriteFile(dir, "prometheus.yml", fmt.Sprintf(
		"global: {scrape_interval: 4s}\nscrape_configs: [{job_name: gputl, static_configs: [{targets: [%q]}]}]", target))
	Start(t, exec.Command(installed(t, "prometheus"), "--config.file="+config, "--storage.tsdb.path="+dir+"/data", "--web.listen-address="+address))
	return prometheus{v1.NewAPI(Must(api.NewClient(api.Config{Address: "http://" + address})))}
}

// await waits until a query gives one series with this value.
func (p prometheus) await(t *testing.T, query string, want float64) {
	t.Helper()
	var last any
	defer func() {
		if t.Failed() {
			t.Logf("%s gave %v", query, last)
		}
	}()
	Eventually(t, fmt.Sprint(query, " is ", want), func() bool {
		result, _, _, err := p.Query(t.Context(), query, time.Now())
		last = []any{result, err}
		vector, _ := result.(model.Vector)
		return len(vector) == 1 && float64(vector[0].Value) == want
	})
}
