//go:build linux && cgo

package nvidia

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// A batch holds the readings that one call of GetFieldValues gives together.
type batch struct {
	fields []*field
	// asked and values are the request of the current read. They are reused to save allocation.
	asked  []*field
	values []nvml.FieldValue
}

// A field is one reading of a batch.
type field struct {
	schedule
	id uint32
	// scope picks the NVLink, for a field that each link has.
	scope uint32
	unit  unit
	set   func(gpu.Value)
	// needed, if set, says whether the field is to be asked for at all.
	needed func() bool
}

func (b *batch) add(every time.Duration, id uint32, u unit, set func(gpu.Value)) *field {
	f := &field{schedule: schedule{every: every}, id: id, unit: u, set: set}
	b.fields = append(b.fields, f)
	return f
}

func (b *batch) value(every time.Duration, id uint32, u unit, into *gpu.Value) *field {
	return b.add(every, id, u, func(v gpu.Value) { *into = v })
}

func (b *batch) flag(every time.Duration, id uint32, into *gpu.Flag) *field {
	return b.add(every, id, plain, func(v gpu.Value) { *into = isOn(v) })
}

func (f *field) scoped(scope uint32) *field {
	f.scope = scope
	return f
}

// failed reports whether the field is not giving its reading.
func (f *field) failed() bool { return !f.ok() }

// fail clears the reading, unless the reading comes from a fallback.
func (f *field) fail(ret nvml.Return, now time.Time) {
	if f.ok() {
		f.set(gpu.Value{})
	}
	f.note(ret, now)
}

// readFields asks for all fields that are due. The caller holds the lock for exclusive calls.
func (d *device) readFields() {
	b := d.fields
	b.asked = b.asked[:0]
	b.values = b.values[:0]
	for _, f := range b.fields {
		if f.due(d.now) && (f.needed == nil || f.needed()) {
			b.asked = append(b.asked, f)
			b.values = append(b.values, nvml.FieldValue{
				FieldId:    f.id,
				ScopeId:    f.scope,
				NvmlReturn: uint32(nvml.ERROR_NOT_SUPPORTED),
			})
		}
	}
	if len(b.asked) == 0 {
		return
	}
	ret := d.call("nvmlDeviceGetFieldValues", func() nvml.Return { return d.handle.GetFieldValues(b.values) })
	for i, f := range b.asked {
		fieldRet := nvml.Return(b.values[i].NvmlReturn)
		switch {
		case ret != nvml.SUCCESS:
			f.fail(ret, d.now)
		case fieldRet != nvml.SUCCESS:
			d.observe(fieldRet)
			f.fail(fieldRet, d.now)
		default:
			f.set(decode(&b.values[i], f.unit))
			f.note(fieldRet, d.now)
		}
	}
}

// abandon clears the readings that are due, when the lock for exclusive calls cannot be had.
func (b *batch) abandon(now time.Time) {
	for _, f := range b.fields {
		if f.due(now) {
			f.fail(nvml.ERROR_TIMEOUT, now)
			f.next = now
		}
	}
}

func decode(v *nvml.FieldValue, u unit) gpu.Value {
	raw := v.Value[:]
	order := binary.NativeEndian
	switch nvml.ValueType(v.ValueType) {
	case nvml.VALUE_TYPE_DOUBLE:
		return gpu.Some(u(math.Float64frombits(order.Uint64(raw))))
	case nvml.VALUE_TYPE_UNSIGNED_INT:
		if isMarginLimit(v.FieldId) {
			return number(int32(order.Uint32(raw)), nvml.SUCCESS, u) // Signed, whatever the type says.
		}
		return number(order.Uint32(raw), nvml.SUCCESS, u)
	case nvml.VALUE_TYPE_UNSIGNED_LONG, nvml.VALUE_TYPE_UNSIGNED_LONG_LONG:
		return number(order.Uint64(raw), nvml.SUCCESS, u)
	case nvml.VALUE_TYPE_SIGNED_LONG_LONG:
		return number(int64(order.Uint64(raw)), nvml.SUCCESS, u)
	case nvml.VALUE_TYPE_SIGNED_INT:
		return number(int32(order.Uint32(raw)), nvml.SUCCESS, u)
	case nvml.VALUE_TYPE_UNSIGNED_SHORT:
		return number(uint32(order.Uint16(raw)), nvml.SUCCESS, u)
	}
	return gpu.Some(math.NaN())
}

func isMarginLimit(id uint32) bool {
	return id >= nvml.FI_DEV_TEMPERATURE_SHUTDOWN_TLIMIT && id <= nvml.FI_DEV_TEMPERATURE_GPU_MAX_TLIMIT
}
