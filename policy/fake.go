package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"go.starlark.net/starlark"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/readings"
)

// A fakeGPU is what a test makes up.
type fakeGPU struct {
	opaque
	gpu  gpu.GPU
	xids []gpu.Optional[int]
}

func (f *fakeGPU) Type() string   { return "fake_gpu" }
func (f *fakeGPU) String() string { return "fake_gpu(" + strconv.Quote(f.gpu.Model) + ")" }

func (t *tester) fakeGPU(_ *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	a, f := arguments{b.Name(), args, kwargs}, &fakeGPU{}
	model, status := "H100", gpu.StatusUp
	var id gpu.Device
	var r gpu.Registration
	var workloads []gpu.Workload
	known := []any{
		"model??", &model, "status??", oneOf(&status, []gpu.Status{gpu.StatusUp, gpu.StatusLost, gpu.StatusHung, gpu.StatusMissing}),
		"name??", &r.Name, "pool??", &r.Pool, "tags??", listOf(&r.Tags, text), "workloads??", listOf(&workloads, fakeWorkload),
		"xids??", listOf(&f.xids, func(into *gpu.Optional[int]) unpacker { return whole(into, 1, 999) }),
		"uuid??", &id.UUID, "serial??", &id.Serial, "vbios_version??", &id.VBIOSVersion, "numa_node??", whole(&id.NUMANode, 0, 1024),
	}
	changes, err := a.unpackSome(known...)
	if err != nil {
		return nil, err
	}
	f.gpu = t.sound(model)
	g := &f.gpu
	g.Status, g.StatusDetail, g.Registration, g.Workloads = status, "made up", &r, workloads
	g.UUID, g.Serial, g.VBIOSVersion, g.NUMANode = id.UUID, cmp.Or(id.Serial, g.Serial), cmp.Or(id.VBIOSVersion, g.VBIOSVersion), cmp.Or(id.NUMANode, g.NUMANode)

	before := g.Readings
	for _, named := range changes {
		key := keyword(named)
		if readings.Getters()[key] == nil {
			return nil, a.unexpected(key, slices.Sorted(slices.Values(slices.AppendSeq(parameters(known), maps.Keys(readings.Getters())))))
		}
		if err := setReading(&g.Readings, key, nil, named[1]); err != nil {
			return nil, a.wrong(key, err)
		}
	}
	keepInStep(&g.Readings, &before)
	if !g.Up() {
		g.Readings = gpu.Readings{}
	}
	return f, nil
}

func setReading(r *gpu.Readings, key string, labels []string, v starlark.Value) error {
	switch v := v.(type) {
	case starlark.NoneType:
		return makeUp(r, key, labels, gpu.Value{})
	case starlark.String: // The label of a reading such as recovery_action.
		return makeUp(r, key, append(labels, string(v)), gpu.Some(1.0))
	case starlark.Bool:
		n := 0
		if v {
			n = 1
		}
		return setReading(r, key, labels, starlark.MakeInt(n))
	case *starlark.Dict:
		for label, inner := range v.Entries() {
			name, isText := starlark.AsString(label)
			if !isText {
				name = label.String()
			}
			if err := setReading(r, key, append(slices.Clip(labels), name), inner); err != nil {
				return err
			}
		}
		return nil
	}
	n, err := numberOf(v)
	if err != nil {
		return err
	}
	return makeUp(r, key, labels, gpu.Some(n))
}

// keepInStep moves the readings that follow from those that a test has changed, unless it has set them too.
func keepInStep(r, before *gpu.Readings) {
	follow := func(v *gpu.Value, old gpu.Value, by float64) {
		if *v == old && v.Present() {
			*v = gpu.Some(v.Or(0) + by)
		}
	}
	rise := func(now, old gpu.Value) float64 { return now.Or(old.Or(0)) - old.Or(0) }
	follow(&r.TemperatureMarginCelsius, before.TemperatureMarginCelsius, -rise(r.TemperatureCelsius, before.TemperatureCelsius))
	follow(&r.Memory.FreeBytes, before.Memory.FreeBytes, rise(r.Memory.TotalBytes, before.Memory.TotalBytes)-rise(r.Memory.UsedBytes, before.Memory.UsedBytes))
}

// fakeWorkload reads a dict with the fields that a policy sees.
func fakeWorkload(w *gpu.Workload) unpacker {
	return func(v starlark.Value) error {
		dict, ok := v.(*starlark.Dict)
		if !ok || slices.ContainsFunc(dict.Keys(), func(k starlark.Value) bool { return k.Type() != "string" }) {
			return errors.New(`a workload is a dict, such as {"kind": "slurm", "user": "root"}`)
		}
		var allocated gpu.Flag
		pairs := []any{
			"kind", oneOf(&w.Kind, []gpu.WorkloadKind{gpu.WorkloadPod, gpu.WorkloadSlurm, gpu.WorkloadContainer, gpu.WorkloadUser}),
			"allocated??", flag(&allocated), "gpu_instance??", whole(&w.GPUInstance, 0, 64),
			"memory_used_bytes??", number(&w.MemoryBytes, 0, 7e13), "utilization_ratio??", number(&w.UtilizationRatio, 0, 1),
		}
		for name, into := range holderFields(&w.Holder) {
			pairs = append(pairs, name+"??", into)
		}
		err := arguments{"a workload", nil, dict.Items()}.unpack(pairs...)
		w.Allocated = allocated.Or(w.Kind == gpu.WorkloadPod || w.Kind == gpu.WorkloadSlurm)
		return err
	}
}

// assemble puts made-up GPUs in a machine, and returns their events.
func assemble(s *gpu.Snapshot, fakes []*fakeGPU) (events []gpu.Event) {
	for i, f := range fakes {
		g := f.gpu
		g.Index, g.PCIBusID, g.StatusSince = gpu.Some(i), fmt.Sprintf("0000:%02x:00.0", i+1), s.Time
		if g.UUID == "" || s.Find(g.UUID) != nil {
			g.UUID = fmt.Sprint("GPU-", i)
		}
		counts := map[int]uint64{}
		for _, code := range f.xids {
			counts[code.Or(0)]++
			events = append(events, gpu.Event{Kind: gpu.EventXid, Code: code.Or(0), Origin: gpu.OriginDriver, UUID: g.UUID, PCIBusID: g.PCIBusID})
		}
		for _, code := range slices.Sorted(maps.Keys(counts)) {
			g.Xids = append(g.Xids, gpu.XidCount{Code: code, Count: counts[code], Last: s.Time})
		}
		s.GPUs = append(s.GPUs, g)
	}
	return events
}
