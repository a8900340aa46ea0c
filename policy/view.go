package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
	"go.starlark.net/syntax"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/base/readings"
	"github.com/gputl/gputl/internal/base/suggest"
)

// A nodeView is the node that a policy sees. Views make each field when it is asked for, since few ever are.
type nodeView struct {
	opaque
	hostname string
	snapshot *gpu.Snapshot
	// report is nil in a site check, and decision is set only in a test.
	report   *health.Report
	decision *Decision
	// seen, if set, notes the readings that are asked for. Such a view belongs to one call.
	seen *inputs
}

func (n *nodeView) Type() string   { return "node" }
func (n *nodeView) String() string { return "<node " + n.hostname + ">" }

func (n *nodeView) gpu(i int) *gpuView { return &gpuView{GPU: &n.snapshot.GPUs[i], node: n} }

func (n *nodeView) AttrNames() []string {
	names := []string{"driver_version", "gpus", "health", "hostname"}
	if n.decision != nil {
		names = append(names, "pools")
	}
	return names
}

var errNoHealth = errors.New("a site check cannot see health, since it is one of the things that decide it")

func (n *nodeView) Attr(name string) (starlark.Value, error) {
	switch name {
	case "hostname":
		return starlark.String(n.hostname), nil
	case "driver_version":
		return starlark.String(n.snapshot.Driver.Version), nil
	case "gpus":
		gpus := make([]starlark.Value, len(n.snapshot.GPUs))
		for i := range gpus {
			gpus[i] = n.gpu(i)
		}
		return frozen(starlark.NewList(gpus)), nil
	case "health":
		if n.report == nil {
			return nil, errNoHealth
		}
		return verdictView(n.report.Node), nil
	case "pools":
		if n.decision != nil {
			return n.members(), nil
		}
	}
	return nil, noField("node", name, n.AttrNames())
}

func noField(of, name string, fields []string) error {
	return fmt.Errorf("%s has no field %s%s", of, name, suggest.Hint(name, fields))
}

// A gpuView is the gpu that a policy sees.
type gpuView struct {
	opaque
	*gpu.GPU
	node *nodeView
}

// inputs are the keys of the readings that a call has looked at. Those of a GPU other than its own have the UUID in front.
type inputs struct {
	own             *gpu.GPU
	present, absent []string
}

func (g *gpuView) Type() string   { return "gpu" }
func (g *gpuView) String() string { return "<gpu " + g.UUID + ">" }

func (g *gpuView) CompareSameType(op syntax.Token, other starlark.Value, depth int) (bool, error) {
	return starlark.String(g.UUID).CompareSameType(op, starlark.String(other.(*gpuView).UUID), depth)
}

var gpuFields = map[string]func(*gpuView) starlark.Value{
	"index":         func(g *gpuView) starlark.Value { return optionalInt(g.Index) },
	"numa_node":     func(g *gpuView) starlark.Value { return optionalInt(g.NUMANode) },
	"uuid":          func(g *gpuView) starlark.Value { return starlark.String(g.UUID) },
	"model":         func(g *gpuView) starlark.Value { return starlark.String(g.Model) },
	"architecture":  func(g *gpuView) starlark.Value { return starlark.String(g.Architecture) },
	"pci_bus_id":    func(g *gpuView) starlark.Value { return starlark.String(g.PCIBusID) },
	"serial":        func(g *gpuView) starlark.Value { return starlark.String(g.Serial) },
	"vbios_version": func(g *gpuView) starlark.Value { return starlark.String(g.VBIOSVersion) },
	"up":            func(g *gpuView) starlark.Value { return starlark.Bool(g.Up()) },
	"name":          func(g *gpuView) starlark.Value { return textOrNone(g.registration().Name) },
	"pool":          func(g *gpuView) starlark.Value { return textOrNone(g.registration().Pool) },
	"tags":          func(g *gpuView) starlark.Value { return stringList(g.registration().Tags) },
	"workloads":     func(g *gpuView) starlark.Value { return list(g.Workloads, workloadView) },
}

func (g *gpuView) registration() gpu.Registration {
	if g.Registration == nil {
		return gpu.Registration{}
	}
	return *g.Registration
}

func (g *gpuView) AttrNames() []string {
	names := slices.AppendSeq(slices.AppendSeq([]string{"health"}, maps.Keys(gpuFields)), maps.Keys(readings.Getters()))
	if g.node.decision != nil {
		names = slices.AppendSeq(names, maps.Keys(outcomeFields))
	}
	slices.Sort(names)
	return names
}

func (g *gpuView) Attr(name string) (starlark.Value, error) {
	if get, ok := readings.Getters()[name]; ok {
		value := get(g.GPU)
		if seen := g.node.seen; seen != nil {
			if seen.own != g.GPU {
				name = g.UUID + "." + name
			}
			seen.note(name, value)
		}
		return readingView(value), nil
	}
	if get, ok := gpuFields[name]; ok {
		return get(g), nil
	}
	if get, ok := outcomeFields[name]; ok && g.node.decision != nil {
		return get(g.node.decision.GPUs[g.UUID]), nil
	}
	switch {
	case name != "health":
		return nil, noField("gpu", name, g.AttrNames())
	case g.node.report == nil:
		return nil, errNoHealth
	}
	return verdictView(g.node.report.GPUs[g.UUID]), nil
}

// note also notes each part of a reading with labels, since one part can go while the others stay.
func (in *inputs) note(key string, value any) {
	if slices.Contains(in.present, key) || slices.Contains(in.absent, key) {
		return
	}
	if value == nil {
		in.absent = append(in.absent, key)
		return
	}
	in.present = append(in.present, key)
	parts, _ := value.(map[string]any)
	for _, label := range slices.Sorted(maps.Keys(parts)) {
		in.note(key+"."+label, parts[label])
	}
}

func readingView(value any) starlark.Value {
	switch v := value.(type) {
	case float64:
		return starlark.Float(v)
	case map[string]any:
		dict := starlark.NewDict(len(v))
		for _, label := range slices.Sorted(maps.Keys(v)) {
			_ = dict.SetKey(starlark.String(label), readingView(v[label])) // A string can always be a key.
		}
		return frozen(dict)
	}
	return starlark.None
}

func verdictView(v health.Verdict) starlark.Value {
	findingView := func(f health.Finding) starlark.Value {
		return record("finding", starlark.StringDict{
			"check": starlark.String(f.Check), "reason": starlark.String(f.Reason), "message": starlark.String(f.Message),
			"state": starlark.String(f.State), "action": starlark.String(f.Action),
		})
	}
	return record("health", starlark.StringDict{
		"state": starlark.String(v.State), "action": starlark.String(v.Action),
		"findings": list(v.Findings, findingView), "shadow_findings": list(v.Shadow, findingView),
		"reasons": list(v.Findings, func(f health.Finding) starlark.Value { return starlark.String(f.Reason) }),
	})
}

func workloadView(w gpu.Workload) starlark.Value {
	fields := starlark.StringDict{
		"kind": starlark.String(w.Kind), "allocated": starlark.Bool(w.Allocated), "gpu_instance": optionalInt(w.GPUInstance),
		"memory_used_bytes": optionalFloat(w.MemoryBytes), "utilization_ratio": optionalFloat(w.UtilizationRatio),
	}
	for name, value := range holderFields(&w.Holder) {
		fields[name] = textOrNone(*value)
	}
	return record("workload", fields)
}

func holderFields(h *gpu.Holder) map[string]*string {
	return map[string]*string{
		"namespace": &h.Namespace, "pod": &h.Pod, "container": &h.Container,
		"slurm_job": &h.SlurmJob, "user": &h.User, "account": &h.Account, "partition": &h.Partition,
	}
}

func record(kind string, fields starlark.StringDict) starlark.Value {
	return starlarkstruct.FromStringDict(starlark.String(kind), fields)
}

func frozen(v starlark.Value) starlark.Value {
	v.Freeze()
	return v
}

func list[T any](items []T, view func(T) starlark.Value) starlark.Value {
	values := make([]starlark.Value, len(items))
	for i, item := range items {
		values[i] = view(item)
	}
	return frozen(starlark.NewList(values))
}

func stringList(items []string) starlark.Value {
	return list(items, func(s string) starlark.Value { return starlark.String(s) })
}

func textOrNone(s string) starlark.Value {
	if s == "" {
		return starlark.None
	}
	return starlark.String(s)
}

func optionalInt(o gpu.Optional[int]) starlark.Value {
	if n, ok := o.Get(); ok {
		return starlark.MakeInt(n)
	}
	return starlark.None
}

func optionalFloat(o gpu.Value) starlark.Value {
	if n, ok := o.Get(); ok {
		return starlark.Float(n)
	}
	return starlark.None
}
