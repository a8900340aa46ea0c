package assess

import (
	"fmt"
	"strings"
	"time"

	"github.com/gputl/gputl/internal/fleet/promquery"
)

// queries are the PromQL of an assessment. A GPU is its UUID, so one that is
// scraped twice, or whose exporter has moved, counts once. A place is a GPU or a slice.
type queries struct {
	// seen is 1 for each GPU with a fresh sample, and has its model. power is each one's.
	seen, power string
	// These count GPUs by model. Those that work are up and not unhealthy.
	working, faulted string
	// parts counts by model, part and owner, and ownersPower adds up watts by model and owner.
	parts, ownersPower string
}

const place = "uuid, gpu_instance"

// The values of the label "part". A GPU that is at work for nobody known has the label "unheld".
const (
	partUsed       = "used"
	partIdle       = "idle"
	partUnmeasured = "unmeasured"
)

// newQueries names each metric as seldom as it can, since Prometheus reads it anew each time.
func newQueries(c *promquery.Client, fresh time.Duration, idleBelow float64, ownerLabels []string) queries {
	by := func(labels, metric string, matchers ...string) string {
		return fmt.Sprintf("max by (%s) (%s)", labels, c.Select(metric, matchers...))
	}
	// Prometheus repeats a sample for five minutes if it is stopped, or its data was imported.
	seen := fmt.Sprintf("topk by (uuid) (1, group by (uuid, model) (last_over_time(%s[%s])))", c.Select("gpu_info"), promDuration(fresh))
	byModel := func(quantity string, more ...string) string {
		return fmt.Sprintf("sum by (%s) ((%s) * on (uuid) group_left (model) %s)", strings.Join(append([]string{"model"}, more...), ", "), quantity, seen)
	}
	labelled := func(name, value, expr string) string {
		return fmt.Sprintf(`label_replace((%s) ^ 0, %q, %q, "", "")`, expr, name, value)
	}

	up, faulted := by("uuid", "gpu_up")+" == 1", by("uuid", "gpu_health_state", `state="unhealthy"`)+" == 1"
	// weight is each place's share of a GPU that works.
	weight := fmt.Sprintf("((%[1]s / on (uuid) group_left sum by (uuid) (%[1]s) or on (uuid) %[2]s) unless on (uuid) %[3]s)", by(place, "gpu_mig_memory_total_bytes"), up, faulted)

	use := fmt.Sprintf("(%s or %s)", by(place, "gpu_utilization_ratio"), by(place, "gpu_mig_graphics_active_ratio"))
	used := fmt.Sprintf("%s >= %g", use, idleBelow)
	part := labelled("part", partUsed, used) + " or on (" + place + ") " + labelled("part", partIdle, use)

	all := fmt.Sprintf("group by (%s, kind, workload_namespace, workload_pod, workload_container, slurm_job, user, account) (%s)", place, c.Select("gpu_workload_info"))
	// A place is split evenly among its holders.
	holders := fmt.Sprintf("sum by (%[1]s, %[3]s) (%[2]s) / on (%[1]s) group_left count by (%[1]s) (%[2]s)", place, all, strings.Join(ownerLabels, ", "))
	onPlace := " * on (" + place + ") group_left "

	q := queries{seen: seen, power: by("uuid", "gpu_power_watts"), working: byModel(up + " unless " + faulted), faulted: byModel(faulted)}
	q.parts = byModel(fmt.Sprintf("(%s or on (%s) %s)%s(part) (%s or on (%[2]s) %[6]s)%[4]s() %[7]s",
		holders, place, labelled("unheld", "1", used), onPlace, part, labelled("part", partUnmeasured, by(place, "gpu_mig_allocated")+" or "+by(place, "gpu_allocated")), weight),
		append([]string{"part", "unheld"}, ownerLabels...)...)
	q.ownersPower = byModel("("+holders+")"+onPlace+"() "+weight+" * on (uuid) group_left "+q.power, ownerLabels...)
	return q
}
