//go:build linux && cgo

package nvidia

import (
	"math"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// allLinks is the scope of a field's sum over all links. The default scope is link 0 alone.
const allLinks = math.MaxUint32

// links reads a GPU's NVLinks.
type links struct {
	d     *device
	count gpu.Value
	each  []*link
	// The driver's own sums. Those of errors are all that older drivers have.
	bytes     gpu.Directions
	byteField *field
	errors    gpu.LinkErrors
}

// A link holds the fields of one link.
type link struct {
	gpu.Link
	// NVLink 5 has counters of its own.
	bytes5    gpu.Directions
	recovery5 gpu.Value
	// counted is the last known value of each counter. A link that goes down
	// stops answering, and the GPU's totals must not fall for that.
	counted gpu.Link
}

var linkStates = map[gpu.Value]gpu.LinkState{
	gpu.Some(0.0): gpu.LinkInactive, gpu.Some(1.0): gpu.LinkActive, gpu.Some(2.0): gpu.LinkSleeping, gpu.Some(3.0): gpu.LinkUnusable,
}

var linkEnabled = map[nvml.EnableState]gpu.LinkState{nvml.FEATURE_DISABLED: gpu.LinkInactive, nvml.FEATURE_ENABLED: gpu.LinkActive}

func (d *device) planLinks() {
	l := &links{d: d}
	d.links = l
	d.fields.value(seldom, nvml.FI_DEV_NVLINK_LINK_COUNT, plain, &l.count)
}

// grow adds the fields of links that were not known, and reports whether there were any.
func (l *links) grow() bool {
	count := l.count.Or(0)
	if !(count > float64(len(l.each)) && count <= nvml.NVLINK_MAX_LINKS) {
		return false
	}
	if len(l.each) == 0 {
		b := l.d.fields
		b.value(seldom, nvml.FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT, plain, &l.d.r.NVLink.SwitchLinks)
		b.value(recent, nvml.FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL, plain, &l.d.r.NVLink.DataCRCErrors)
		l.byteField = b.value(live, nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_TX, kibi, &l.bytes.Transmit).scoped(allLinks)
		b.value(live, nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_RX, kibi, &l.bytes.Receive).scoped(allLinks)
		for id, into := range map[uint32]*gpu.Value{
			nvml.FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL:   &l.errors.Replay,
			nvml.FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL: &l.errors.Recovery,
			nvml.FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL: &l.errors.CRC,
		} {
			b.value(recent, id, plain, into).needed = func() bool { return !l.each[0].counted.Errors.Recovery.Present() }
		}
	}
	for len(l.each) < int(count) {
		l.each = append(l.each, l.planLink(len(l.each)))
	}
	return true
}

func (l *links) planLink(number int) *link {
	d, k := l.d, &link{}
	counter := func(id uint32, u unit, into *gpu.Value) *field {
		return d.fields.value(recent, id, u, into).scoped(uint32(number))
	}
	state := d.fields.add(recent, nvml.FI_DEV_NVLINK_GET_STATE, plain, func(v gpu.Value) { k.State = linkStates[v] })
	d.standIn(state.scoped(uint32(number)),
		named(recent, "nvmlDeviceGetNvLinkState", with(d.handle.GetNvLinkState, number), linkEnabled, &k.State))
	peer := store(once, "nvmlDeviceGetNvLinkRemotePciInfo", func() (string, nvml.Return) {
		pci, ret := d.handle.GetNvLinkRemotePciInfo(number)
		return busID(pci), ret
	}, &k.Peer)
	d.standIns = append(d.standIns, peer.onlyIf(func() bool {
		return k.Peer == "" && k.State == gpu.LinkActive && d.r.NVLink.SwitchLinks.Or(0) == 0 && d.r.Fabric.State == ""
	}))

	counter(nvml.FI_DEV_NVLINK_ERROR_DL_REPLAY, plain, &k.Errors.Replay)
	counter(nvml.FI_DEV_NVLINK_ERROR_DL_RECOVERY, plain, &k.Errors.Recovery)
	counter(nvml.FI_DEV_NVLINK_ERROR_DL_CRC, plain, &k.Errors.CRC)
	counter(nvml.FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS, plain, &k.recovery5)
	counter(nvml.FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS, plain, &k.Errors.Symbol)
	if d.driver.linkTraffic {
		counter(nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_TX, kibi, &k.Bytes.Transmit)
		counter(nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_RX, kibi, &k.Bytes.Receive)
	}
	counter(nvml.FI_DEV_NVLINK_COUNT_XMIT_BYTES, plain, &k.bytes5.Transmit).needed = l.noByteSum
	counter(nvml.FI_DEV_NVLINK_COUNT_RCV_BYTES, plain, &k.bytes5.Receive).needed = l.noByteSum
	return k
}

// noByteSum reports whether the driver has never summed the traffic, so that it must be summed here.
func (l *links) noByteSum() bool { return l.byteField.worked.IsZero() && refused(l.byteField.last) }

// finish puts together what the fields gave.
func (l *links) finish() {
	out := &l.d.r.NVLink
	out.Links = out.Links[:0]
	for _, k := range l.each {
		current := k.Link
		current.Errors.Recovery = either(current.Errors.Recovery, k.recovery5)
		if l.noByteSum() {
			current.Bytes = k.bytes5
		}
		out.Links = append(out.Links, current)
	}
	sum := func(of func(*gpu.Link) *gpu.Value) gpu.Value {
		total, answered := 0.0, false
		for i, k := range l.each {
			if v, ok := of(&out.Links[i]).Get(); ok && !math.IsNaN(v) {
				*of(&k.counted), answered = gpu.Some(v), true
			}
			total += of(&k.counted).Or(0)
		}
		if !answered {
			return gpu.Value{}
		}
		return gpu.Some(total)
	}
	out.Errors = gpu.LinkErrors{
		Replay:   sum(func(k *gpu.Link) *gpu.Value { return &k.Errors.Replay }),
		Recovery: sum(func(k *gpu.Link) *gpu.Value { return &k.Errors.Recovery }),
		CRC:      sum(func(k *gpu.Link) *gpu.Value { return &k.Errors.CRC }),
		Symbol:   sum(func(k *gpu.Link) *gpu.Value { return &k.Errors.Symbol }),
	}
	if len(l.each) == 0 {
		return
	}
	if !l.each[0].counted.Errors.Recovery.Present() && out.Errors == (gpu.LinkErrors{}) {
		out.Errors = l.errors
	}
	if out.Bytes = l.bytes; l.noByteSum() {
		out.Bytes.Transmit = sum(func(k *gpu.Link) *gpu.Value { return &k.Bytes.Transmit })
		out.Bytes.Receive = sum(func(k *gpu.Link) *gpu.Value { return &k.Bytes.Receive })
	}
}

func either(v, fallback gpu.Value) gpu.Value {
	if v.Present() {
		return v
	}
	return fallback
}
