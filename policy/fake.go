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

// A fakeGPU is a GPU that a policy's test has made up.
type fakeGPU struct {
	opaque
	gpu  gpu.GPU
	xids []gpu.Optional[int]
}

func (f *fakeGPU) Type() string   { return "fake_gpu" }
func (f *fakeGPU) String() string { return "fake_gpu(" + strconv.Quote(f.gpu.Model) + ")" }

var (
	fakeStatuses  = []gpu.Status{gpu.StatusUp, gpu.StatusLost, gpu.StatusHung, gpu.StatusMissing}
	workloadKinds = []gpu.WorkloadKind{gpu.WorkloadPod, gpu.WorkloadSlurm, gpu.WorkloadContainer, gpu.WorkloadUser}
)

// fakeGPU is the Starlark function fake_gpu. Any keyword that is not one of its parameters names a reading.
func (t *tester) fakeGPU(_ *starlark.Thread, a arguments) (starlark.Value, error) {
	model := "H100"
	status := gpu.StatusUp
	var identity gpu.Device
	var registration gpu.Registration
	var workloads []gpu.Workload
	var xids []gpu.Optional[int]
	parameters := []any{
		"model??", &model,
		"status??", oneOf(&status, fakeStatuses),
		"name??", &registration.Name,
		"pool??", &registration.Pool,
		"tags??", listOf(&registration.Tags, plain),
		"workloads??", listOf(&workloads, fakeWorkload),
		"xids??", listOf(&xids, xidCode),
		"uuid??", &identity.UUID,
		"serial??", &identity.Serial,
		"vbios_version??", &identity.VBIOSVersion,
		"numa_node??", wholeNumber(&identity.NUMANode, 0, 1024),
	}
	changes, err := a.unpackKnown(parameters...)
	if err != nil {
		return nil, err
	}

	g := t.sound(model)
	g.Status = status
	g.StatusDetail = "made up"
	g.Registration = &registration
	g.Workloads = workloads
	g.UUID = identity.UUID
	g.Serial = cmp.Or(identity.Serial, g.Serial)
	g.VBIOSVersion = cmp.Or(identity.VBIOSVersion, g.VBIOSVersion)
	g.NUMANode = cmp.Or(identity.NUMANode, g.NUMANode)

	before := g.Readings
	for _, change := range changes {
		key, value := splitKeyword(change)
		if readings.Getters()[key] == nil {
			known := slices.AppendSeq(parameterNames(parameters), maps.Keys(readings.Getters()))
			slices.Sort(known)
			return nil, a.unexpected(key, known)
		}
		if err := setReading(&g.Readings, key, nil, value); err != nil {
			return nil, a.wrong(key, err)
		}
	}
	adjustDependentReadings(&g.Readings, &before)
	if !g.Up() {
		g.Readings = gpu.Readings{}
	}
	return &fakeGPU{gpu: g, xids: xids}, nil
}

// setReading sets the series of a reading whose labels start with those given. A dict adds one more label.
func setReading(r *gpu.Readings, key string, labels []string, v starlark.Value) error {
	switch v := v.(type) {
	case starlark.NoneType:
		return setSeries(r, key, labels, gpu.Value{})
	case starlark.String:
		// A string is the label of a reading such as recovery_action.
		return setSeries(r, key, append(labels, string(v)), gpu.Some(1.0))
	case starlark.Bool:
		return setSeries(r, key, labels, gpu.Some(oneIf(bool(v))))
	case *starlark.Dict:
		for dictKey, inner := range v.Entries() {
			label, isText := starlark.AsString(dictKey)
			if !isText {
				label = dictKey.String()
			}
			if err := setReading(r, key, append(slices.Clip(labels), label), inner); err != nil {
				return err
			}
		}
		return nil
	}
	n, err := finiteNumber(v)
	if err != nil {
		return err
	}
	return setSeries(r, key, labels, gpu.Some(n))
}

// adjustDependentReadings moves the readings that follow from those that a test has changed, unless the test has
// set them too.
func adjustDependentReadings(r, before *gpu.Readings) {
	warming := increase(before.TemperatureCelsius, r.TemperatureCelsius)
	shiftIfUnchanged(&r.TemperatureMarginCelsius, before.TemperatureMarginCelsius, -warming)

	addedBytes := increase(before.Memory.TotalBytes, r.Memory.TotalBytes)
	takenBytes := increase(before.Memory.UsedBytes, r.Memory.UsedBytes)
	shiftIfUnchanged(&r.Memory.FreeBytes, before.Memory.FreeBytes, addedBytes-takenBytes)
}

// increase is 0 for a reading that has become absent.
func increase(before, after gpu.Value) float64 {
	if !after.Present() {
		return 0
	}
	return after.Or(0) - before.Or(0)
}

func shiftIfUnchanged(reading *gpu.Value, before gpu.Value, by float64) {
	if value, present := reading.Get(); present && *reading == before {
		*reading = gpu.Some(value + by)
	}
}

// fakeWorkload reads a dict with the fields that a policy sees.
func fakeWorkload(w *gpu.Workload) unpacker {
	isNotString := func(key starlark.Value) bool { return key.Type() != "string" }
	return func(v starlark.Value) error {
		dict, isDict := v.(*starlark.Dict)
		if !isDict || slices.ContainsFunc(dict.Keys(), isNotString) {
			return errors.New(`a workload is a dict, such as {"kind": "slurm", "user": "root"}`)
		}
		var allocated gpu.Flag
		parameters := []any{
			"kind", oneOf(&w.Kind, workloadKinds),
			"allocated??", flag(&allocated),
			"gpu_instance??", wholeNumber(&w.GPUInstance, 0, 64),
			"memory_used_bytes??", number(&w.MemoryBytes, 0, 7e13),
			"utilization_ratio??", number(&w.UtilizationRatio, 0, 1),
		}
		for name, into := range holderFields(&w.Holder) {
			parameters = append(parameters, name+"??", into)
		}
		fields := arguments{function: "a workload", kwargs: dict.Items()}
		if err := fields.unpack(parameters...); err != nil {
			return err
		}
		fromScheduler := w.Kind == gpu.WorkloadPod || w.Kind == gpu.WorkloadSlurm
		w.Allocated = allocated.Or(fromScheduler)
		return nil
	}
}

// addFakeGPUs puts made-up GPUs in a snapshot, and returns the events for their Xids.
func addFakeGPUs(snapshot *gpu.Snapshot, fakes []*fakeGPU) []gpu.Event {
	var events []gpu.Event
	for i, fake := range fakes {
		g := fake.gpu
		g.Index = gpu.Some(i)
		g.PCIBusID = fmt.Sprintf("0000:%02x:00.0", i+1)
		g.StatusSince = snapshot.Time
		if g.UUID == "" || snapshot.Find(g.UUID) != nil {
			g.UUID = fmt.Sprint("GPU-", i)
		}

		counts := map[int]uint64{}
		for _, code := range fake.xids {
			counts[code.Or(0)]++
			events = append(events, gpu.Event{
				Kind:     gpu.EventXid,
				Code:     code.Or(0),
				Origin:   gpu.OriginDriver,
				UUID:     g.UUID,
				PCIBusID: g.PCIBusID,
			})
		}
		for _, code := range slices.Sorted(maps.Keys(counts)) {
			g.Xids = append(g.Xids, gpu.XidCount{Code: code, Count: counts[code], Last: snapshot.Time})
		}
		snapshot.GPUs = append(snapshot.GPUs, g)
	}
	return events
}
