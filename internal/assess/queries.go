package assess

import (
	"fmt"
	"strings"
	"time"

	"github.com/gputl/gputl/internal/promquery"
)

// queries are the PromQL of an assessment. A GPU is its UUID, so one that is
// scraped twice, or whose exporter has moved, counts once. A place is a GPU or a slice.
type queries struct {
	// seen is 1 for each GPU with a fresh sample, and has its model.
	seen string
	// weight is each place's share of its GPU, on those that are up and not unhealthy.
	weight, faulted        string
	used, idle, unmeasured string
	holders, power         string
}

const place = "uuid, gpu_instance"

func newQueries(c *promquery.Client, fresh time.Duration, idleBelow float64, ownerLabels []string) queries {
	by := func(labels, metric string, matchers ...string) string {
		return fmt.Sprintf("max by (%s) (%s)", labels, c.Select(metric, matchers...))
	}
	var q queries
	// Prometheus repeats a sample for five minutes if it is stopped, or its data was imported.
	q.seen = fmt.Sprintf("topk by (uuid) (1, group by (uuid, model) (time() - timestamp(%s) < %g))", c.Select("gpu_info"), fresh.Seconds())
	q.faulted = fmt.Sprintf("(%s == 1)", by("uuid", "gpu_health_state", `state="unhealthy"`))
	working := fmt.Sprintf("(%s == 1 unless %s)", by("uuid", "gpu_up"), q.faulted)
	size := by(place, "gpu_mig_memory_total_bytes")
	q.weight = fmt.Sprintf("((%[1]s / on (uuid) group_left sum by (uuid) (%[1]s) and on (uuid) %[2]s) or on (uuid) %[2]s)", size, working)

	use := fmt.Sprintf("(%s or %s)", by(place, "gpu_utilization_ratio"), by(place, "gpu_mig_graphics_active_ratio"))
	held := fmt.Sprintf("(%s == 1 or %s == 1)", by(place, "gpu_allocated"), by(place, "gpu_mig_allocated"))
	q.used = fmt.Sprintf("(%s and %s >= %g)", q.weight, use, idleBelow)
	q.idle = fmt.Sprintf("(%s and %s and %s < %g)", q.weight, held, use, idleBelow)
	q.unmeasured = fmt.Sprintf("(%s and %s unless %s)", q.weight, held, use)

	all := fmt.Sprintf("group by (%s, kind, workload_namespace, workload_pod, workload_container, slurm_job, user, account) (%s)", place, c.Select("gpu_workload_info"))
	q.holders = fmt.Sprintf("(sum by (%[1]s, %[3]s) (%[2]s) / on (%[1]s) group_left count by (%[1]s) (%[2]s))", place, all, strings.Join(ownerLabels, ", "))
	q.power = by("uuid", "gpu_power_watts")
	return q
}

// byModel adds up a quantity of places or GPUs.
func (q queries) byModel(quantity string, more ...string) string {
	return fmt.Sprintf("sum by (%s) (%s * on (uuid) group_left (model) %s)", strings.Join(append([]string{"model"}, more...), ", "), quantity, q.seen)
}

// byOwner splits a quantity of each place evenly among its holders, and adds that up.
func (q queries) byOwner(quantity string, ownerLabels []string) string {
	return q.byModel(fmt.Sprintf("(%s * on (%s) group_left %s)", q.holders, place, quantity), ownerLabels...)
}
