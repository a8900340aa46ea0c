// Package fleet says what is broken in a whole cluster, from what Prometheus has.
package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/fleet/promquery"
)

// A Report is the state of a cluster.
type Report struct {
	// These count by state. A node whose exporter is down is unknown, and its GPUs are not counted.
	Nodes          map[health.State]int `json:"nodes"`
	GPUs           map[health.State]int `json:"gpus"`
	SimulatedNodes int                  `json:"simulated_nodes"`
	// PausedNodes have let go of the driver, and count as they last were.
	PausedNodes []string `json:"paused_nodes"`
	// Problems has the worst first.
	Problems []Problem `json:"problems"`
}

// A Problem is one finding.
type Problem struct {
	Node     string `json:"node"`
	Instance string `json:"instance"`
	// These four are empty for one of a whole node.
	Index     gpu.Optional[int] `json:"index"`
	UUID      string            `json:"uuid"`
	Model     string            `json:"model"`
	PCIBusID  string            `json:"pci_bus_id"`
	Workloads []gpu.Holder      `json:"workloads"`

	Check  string        `json:"check"`
	State  health.State  `json:"state"`
	Action health.Action `json:"action"`
	Reason string        `json:"reason"`
	// LastKnown is true of a finding whose node can no longer be scraped.
	LastKnown bool `json:"last_known"`
}

// The checks of problems that are no finding of a node's own.
const (
	CheckExporter = "exporter"
	CheckSlurm    = "slurm"
)

// Get asks for the state now.
func Get(ctx context.Context, c *promquery.Client) (*Report, error) {
	var findings, remembered, nodes, gpus, simulated, paused, down, refused, info, holders model.Vector
	onBroken := " and on (instance, uuid) " + c.Select("gpu_health_finding")
	group, ctx := errgroup.WithContext(ctx)
	for into, query := range map[*model.Vector]string{
		&findings: c.Select("gpu_health_finding") + " or " + c.Select("gpu_node_health_finding"),
		// The alert rules keep these, and go on paging for them.
		&remembered: fmt.Sprintf("(%s or %s) unless on (job, instance) %s == 1",
			c.Select("uuid:gpu_health_finding:last"), c.Select("instance:gpu_node_health_finding:last"), c.Select("up")),
		&paused:    c.Select("gpu_driver_paused") + " == 1",
		&nodes:     fmt.Sprintf("count by (state) (group by (state, instance) (%s == 1))", c.Select("gpu_node_health_state")),
		&gpus:      fmt.Sprintf("count by (state) (group by (state, instance, uuid) (%s == 1))", c.Select("gpu_health_state")),
		&simulated: fmt.Sprintf("group by (instance) (%s)", c.Select("gpu_driver_info", `source="sim"`)),
		&down: fmt.Sprintf("%s == 0 and on (job, instance) last_over_time(%s[1d]) or %s == 0",
			c.Select("up"), c.Select("gpu_driver_paused"), c.Select("up", `job=~".*gputl.*"`)),
		&refused: c.Select("gpu_slurm_drain_refused") + " == 1",
		&info:    c.Select("gpu_info") + onBroken,
		&holders: c.Select("gpu_workload_info") + onBroken,
	} {
		group.Go(func() (err error) {
			*into, err = promquery.Query[model.Vector](ctx, c, query, time.Time{})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if len(nodes)+len(down) == 0 {
		return nil, fmt.Errorf("%s has no metrics of gputld; check its targets, --tenant and --match", c)
	}

	r := &Report{Nodes: byState(nodes), GPUs: byState(gpus), SimulatedNodes: len(simulated), PausedNodes: []string{}, Problems: []Problem{}}
	r.Nodes[health.Unknown] += len(down)
	for _, s := range paused {
		r.PausedNodes = append(r.PausedNodes, nodeOf(s.Metric))
	}
	slices.Sort(r.PausedNodes)
	r.PausedNodes = slices.Compact(r.PausedNodes)
	r.Problems = append(r.Problems, problemsOf(findings, info, holders)...)
	for _, p := range problemsOf(remembered, nil, nil) {
		p.LastKnown = true
		r.Problems = append(r.Problems, p)
	}
	for _, s := range down {
		r.Problems = append(r.Problems, problemOf(s.Metric, CheckExporter, health.Unknown, health.None, "exporter_down"))
	}
	for _, s := range refused {
		r.Problems = append(r.Problems, problemOf(s.Metric, CheckSlurm, health.Unhealthy, health.None, "drain_refused"))
	}
	order := func(a, b Problem) int {
		return cmp.Or(b.State.Compare(a.State), b.Action.Compare(a.Action),
			cmp.Compare(a.Node, b.Node), a.Index.Or(-1)-b.Index.Or(-1), cmp.Compare(a.UUID, b.UUID), cmp.Compare(a.Reason, b.Reason))
	}
	slices.SortStableFunc(r.Problems, order)
	// A node may be scraped twice.
	r.Problems = slices.CompactFunc(r.Problems, func(a, b Problem) bool { return order(a, b) == 0 })
	return r, nil
}

func byState(counts model.Vector) map[health.State]int {
	all := map[health.State]int{}
	for _, state := range health.States() {
		all[state] = 0
	}
	for _, s := range counts {
		all[health.State(s.Metric["state"])] = int(s.Value)
	}
	return all
}

func nodeOf(m model.Metric) string { return string(cmp.Or(m["node"], m["instance"])) }

func problemOf(m model.Metric, check string, state health.State, action health.Action, reason string) Problem {
	p := Problem{
		Node: nodeOf(m), Instance: string(m["instance"]), UUID: string(m["uuid"]), Workloads: []gpu.Holder{},
		Check: check, State: state, Action: action, Reason: reason,
	}
	if index, err := strconv.Atoi(string(m["gpu"])); err == nil {
		p.Index = gpu.Some(index)
	}
	return p
}

func problemsOf(findings, info, holders model.Vector) (problems []Problem) {
	type key [2]model.LabelValue
	keyOf := func(m model.Metric) key { return key{m["instance"], m["uuid"]} }
	about, held := map[key]model.Metric{}, map[key][]gpu.Holder{}
	for _, s := range info {
		about[keyOf(s.Metric)] = s.Metric
	}
	for _, s := range holders {
		label := func(name model.LabelName) string { return string(s.Metric[name]) }
		h := gpu.Holder{
			Kind: gpu.WorkloadKind(label("kind")), Namespace: label("workload_namespace"), Pod: label("workload_pod"), Container: label("workload_container"),
			SlurmJob: label("slurm_job"), User: label("user"), Account: label("account"), Partition: label("partition"),
		}
		if k := keyOf(s.Metric); !slices.Contains(held[k], h) {
			held[k] = append(held[k], h)
		}
	}
	for _, s := range findings {
		m := s.Metric
		if m["reason"] == "no_driver" && m["uuid"] != "" {
			continue // The node has it too.
		}
		p := problemOf(m, string(m["check"]), health.State(m["state"]), health.Action(m["action"]), string(m["reason"]))
		p.Model, p.PCIBusID, p.Workloads = string(about[keyOf(m)]["model"]), string(about[keyOf(m)]["pci_bus_id"]), append(p.Workloads, held[keyOf(m)]...)
		problems = append(problems, p)
	}
	return problems
}
