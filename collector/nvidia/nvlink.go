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
	device *device
	count  gpu.Value
	each   []*link
	// totalBytes and totalErrors are the driver's own sums. An older driver counts errors only as a sum.
	totalBytes      gpu.Directions
	totalBytesField *field
	totalErrors     gpu.LinkErrors
}

// A link holds the fields of one link.
type link struct {
	gpu.Link
	// NVLink 5 has counters of its own.
	nvlink5Bytes    gpu.Directions
	nvlink5Recovery gpu.Value
	// lastKnown is the last known value of each counter. A link that goes down stops answering, and that must not
	// lower the GPU's totals.
	lastKnown gpu.Link
}

var linkStates = map[gpu.Value]gpu.LinkState{
	gpu.Some(0.0): gpu.LinkInactive,
	gpu.Some(1.0): gpu.LinkActive,
	gpu.Some(2.0): gpu.LinkSleeping,
	gpu.Some(3.0): gpu.LinkUnusable,
}

var linkEnabled = map[nvml.EnableState]gpu.LinkState{
	nvml.FEATURE_DISABLED: gpu.LinkInactive,
	nvml.FEATURE_ENABLED:  gpu.LinkActive,
}

func (d *device) planLinks() {
	d.links = &links{device: d}
	d.fields.value(everyMinute, nvml.FI_DEV_NVLINK_LINK_COUNT, plain, &d.links.count)
}

// grow adds the fields of links that were not known, and reports whether there were any.
func (l *links) grow() bool {
	count := l.count.Or(0)
	hasNewLinks := count > float64(len(l.each)) && count <= nvml.NVLINK_MAX_LINKS
	if !hasNewLinks {
		return false
	}
	if len(l.each) == 0 {
		l.planTotals()
	}
	for len(l.each) < int(count) {
		l.each = append(l.each, l.planLink(len(l.each)))
	}
	return true
}

func (l *links) planTotals() {
	b := l.device.fields
	readings := &l.device.readings.NVLink
	b.value(everyMinute, nvml.FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT, plain, &readings.SwitchLinks)
	b.value(every10s, nvml.FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL, plain, &readings.DataCRCErrors)

	transmit := b.value(everyRead, nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_TX, kibi, &l.totalBytes.Transmit)
	l.totalBytesField = transmit.scoped(allLinks)
	b.value(everyRead, nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_RX, kibi, &l.totalBytes.Receive).scoped(allLinks)

	errorTotal := func(id uint32, into *gpu.Value) {
		b.value(every10s, id, plain, into).needed = l.lacksErrorsByLink
	}
	errorTotal(nvml.FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL, &l.totalErrors.Replay)
	errorTotal(nvml.FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL, &l.totalErrors.Recovery)
	errorTotal(nvml.FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL, &l.totalErrors.CRC)
}

func (l *links) planLink(number int) *link {
	d := l.device
	k := &link{}
	state := d.fields.add(every10s, nvml.FI_DEV_NVLINK_GET_STATE, plain, func(v gpu.Value) { k.State = linkStates[v] })
	d.addFallback(state.scoped(uint32(number)),
		named(every10s, "nvmlDeviceGetNvLinkState", with(d.handle.GetNvLinkState, number), linkEnabled, &k.State))

	// Only a link that goes straight to another GPU has a peer.
	peer := store(once, "nvmlDeviceGetNvLinkRemotePciInfo", func() (string, nvml.Return) {
		pci, ret := d.handle.GetNvLinkRemotePciInfo(number)
		return busID(pci), ret
	}, &k.Peer)
	d.fallbacks = append(d.fallbacks, peer.onlyIf(func() bool {
		hasNoSwitch := d.readings.NVLink.SwitchLinks.Or(0) == 0 && d.readings.Fabric.State == ""
		return k.Peer == "" && k.State == gpu.LinkActive && hasNoSwitch
	}))

	counter := func(id uint32, u unit, into *gpu.Value) *field {
		return d.fields.value(every10s, id, u, into).scoped(uint32(number))
	}
	counter(nvml.FI_DEV_NVLINK_ERROR_DL_REPLAY, plain, &k.Errors.Replay)
	counter(nvml.FI_DEV_NVLINK_ERROR_DL_RECOVERY, plain, &k.Errors.Recovery)
	counter(nvml.FI_DEV_NVLINK_ERROR_DL_CRC, plain, &k.Errors.CRC)
	counter(nvml.FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS, plain, &k.nvlink5Recovery)
	counter(nvml.FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS, plain, &k.Errors.Symbol)
	if d.driver.linkTraffic {
		counter(nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_TX, kibi, &k.Bytes.Transmit)
		counter(nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_RX, kibi, &k.Bytes.Receive)
	}
	counter(nvml.FI_DEV_NVLINK_COUNT_XMIT_BYTES, plain, &k.nvlink5Bytes.Transmit).needed = l.lacksTrafficTotal
	counter(nvml.FI_DEV_NVLINK_COUNT_RCV_BYTES, plain, &k.nvlink5Bytes.Receive).needed = l.lacksTrafficTotal
	return k
}

// lacksTrafficTotal reports whether the driver has never summed the traffic, so that it must be summed here.
func (l *links) lacksTrafficTotal() bool {
	return l.totalBytesField.lastSuccess.IsZero() && refused(l.totalBytesField.lastResult)
}

// lacksErrorsByLink reports whether the driver has never counted the errors of a single link.
func (l *links) lacksErrorsByLink() bool { return !l.each[0].lastKnown.Errors.Recovery.Present() }

// finish turns what the fields gave into the GPU's readings.
func (l *links) finish() {
	out := &l.device.readings.NVLink
	out.Links = out.Links[:0]
	for _, k := range l.each {
		current := k.Link
		if !current.Errors.Recovery.Present() {
			current.Errors.Recovery = k.nvlink5Recovery
		}
		if l.lacksTrafficTotal() {
			current.Bytes = k.nvlink5Bytes
		}
		out.Links = append(out.Links, current)
	}
	if len(l.each) == 0 {
		return
	}

	out.Errors = gpu.LinkErrors{
		Replay:   l.sum(func(k *gpu.Link) *gpu.Value { return &k.Errors.Replay }),
		Recovery: l.sum(func(k *gpu.Link) *gpu.Value { return &k.Errors.Recovery }),
		CRC:      l.sum(func(k *gpu.Link) *gpu.Value { return &k.Errors.CRC }),
		Symbol:   l.sum(func(k *gpu.Link) *gpu.Value { return &k.Errors.Symbol }),
	}
	if l.lacksErrorsByLink() && out.Errors == (gpu.LinkErrors{}) {
		out.Errors = l.totalErrors
	}
	out.Bytes = l.totalBytes
	if l.lacksTrafficTotal() {
		out.Bytes.Transmit = l.sum(func(k *gpu.Link) *gpu.Value { return &k.Bytes.Transmit })
		out.Bytes.Receive = l.sum(func(k *gpu.Link) *gpu.Value { return &k.Bytes.Receive })
	}
}

// sum adds up one counter over all links. A link that did not answer counts with its last known value.
// The sum is absent if no link answered.
func (l *links) sum(counter func(*gpu.Link) *gpu.Value) gpu.Value {
	total := 0.0
	answered := false
	for i, k := range l.each {
		lastKnown := counter(&k.lastKnown)
		value, ok := counter(&l.device.readings.NVLink.Links[i]).Get()
		if ok && !math.IsNaN(value) {
			*lastKnown = gpu.Some(value)
			answered = true
		}
		total += lastKnown.Or(0)
	}
	if !answered {
		return gpu.Value{}
	}
	return gpu.Some(total)
}
