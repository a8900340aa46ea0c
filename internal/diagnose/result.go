package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
)

// Result is the outcome, and the JSON of "gputl diagnose".
type Result struct {
	api.GPUList
	// Events has the oldest first.
	Events []health.Event `json:"events"`
	// EventsOmitted counts the events that Events leaves out because it has many of the same kind.
	EventsOmitted int `json:"events_omitted"`
	// Notes say what was read, and what the verdict could not take into account.
	Notes []string `json:"notes"`
	// Nodes has a result for each node, worst first, if the input is of several.
	// The verdict above is then the worst of theirs.
	Nodes []*Result `json:"nodes,omitempty"`
}

// inputCheck is the name of the check that has the findings about the input itself.
const inputCheck = "input"

// neverNil makes an empty list [] in JSON, where nil would be null.
func neverNil[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// addUnknown says that the input does not allow a verdict of healthy.
func (r *Result) addUnknown(reason, message string) {
	r.addNodeFinding(health.Finding{
		Check:   inputCheck,
		State:   health.Unknown,
		Action:  health.None,
		Reason:  reason,
		Message: message,
	})
}

// addNodeFinding keeps the node's findings sorted with the worst first, and makes the verdict worse if need be.
func (r *Result) addNodeFinding(f health.Finding) {
	r.Node.Findings = append(r.Node.Findings, f)
	slices.SortStableFunc(r.Node.Findings, func(a, b health.Finding) int {
		return cmp.Or(b.State.Compare(a.State), b.Action.Compare(a.Action))
	})
	isWorse := cmp.Or(f.State.Compare(r.Node.State), f.Action.Compare(r.Node.Action)) > 0
	if isWorse {
		r.Node.State = f.State
		r.Node.Action = f.Action
	}
}

// findFinding returns the first finding that matches, of the node or else of its GPUs.
func (r *Result) findFinding(matches func(health.Finding) bool) (health.Finding, bool) {
	if i := slices.IndexFunc(r.Node.Findings, matches); i >= 0 {
		return r.Node.Findings[i], true
	}
	for g := range r.GPUs {
		findings := r.GPUs[g].Health.Findings
		if i := slices.IndexFunc(findings, matches); i >= 0 {
			return findings[i], true
		}
	}
	return health.Finding{}, false
}

func (r *Result) hasFinding(reason string) bool {
	_, found := r.findFinding(func(f health.Finding) bool { return f.Reason == reason })
	return found
}

// decidingFinding returns the finding that gives the node its verdict.
func (r *Result) decidingFinding() health.Finding {
	decides := func(f health.Finding) bool { return f.State == r.Node.State && f.Action == r.Node.Action }
	if f, found := r.findFinding(decides); found {
		return f
	}
	return health.Finding{Check: inputCheck, State: r.Node.State, Action: r.Node.Action, Reason: "unreadable"}
}

// summarise returns a result that holds those of several nodes. Its findings are the worst of each node.
func summarise(nodes []*Result) *Result {
	slices.SortStableFunc(nodes, func(a, b *Result) int { return b.Node.State.Compare(a.Node.State) })
	summary := &Result{Events: []health.Event{}, Nodes: nodes, Notes: compareCounts(nodes)}
	summary.GPUs = []api.GPU{}
	summary.Node = health.Verdict{State: health.Healthy, Action: health.None, Findings: []health.Finding{}}
	for _, node := range nodes {
		if node.Node.State == health.Healthy {
			continue
		}
		worst := node.decidingFinding()
		worst.Message = fmt.Sprintf("%s: %s", node.Hostname, worst.Message)
		summary.addNodeFinding(worst)
	}
	return summary
}

// compareCounts returns a note if nvidia-smi shows more GPUs on some nodes than on others.
func compareCounts(nodes []*Result) []string {
	var listed []*Result
	for _, node := range nodes {
		hasReport := node.Driver.Source != ""
		if hasReport && len(node.GPUs) > 0 {
			listed = append(listed, node)
		}
	}
	if len(listed) == 0 {
		return nil
	}
	byCount := func(a, b *Result) int { return len(a.GPUs) - len(b.GPUs) }
	fewest := slices.MinFunc(listed, byCount)
	most := slices.MaxFunc(listed, byCount)
	if len(fewest.GPUs) == len(most.GPUs) {
		return nil
	}
	return []string{fmt.Sprintf("%s shows %s and %s shows %d. If all should have as many, use --expect-gpus.",
		fewest.Hostname, counted(len(fewest.GPUs), "GPU", "GPUs"), most.Hostname, len(most.GPUs))}
}
