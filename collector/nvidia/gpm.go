//go:build linux && cgo

package nvidia

import (
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// minSampleGap is a little over the 100 ms that the driver needs between two samples.
const minSampleGap = 110 * time.Millisecond

// A monitor turns two samples of the performance monitor (GPM) into activity.
// It compares each with that of the read before, so nothing sleeps.
type monitor struct {
	previous, current nvml.GpmSample
	// sampled is when previous was taken, or zero if it cannot be used.
	sampled time.Time
	result  gpmResult
}

type gpmResult struct {
	activity     gpu.Activity
	pcie, nvlink gpu.Directions
}

// A monitorKey names the whole GPU, if zero, or one slice. A slice's id alone
// would not do: ids are reused, and no difference may span two slices.
type monitorKey struct {
	instance int
	uuid     string
}

type gpmMetric struct {
	id   nvml.GpmMetricId
	unit unit
	into *gpu.Value
}

func (g *gpmResult) metrics() [15]gpmMetric {
	return [...]gpmMetric{
		{nvml.GPM_METRIC_GRAPHICS_UTIL, gpmPercent, &g.activity.GraphicsRatio},
		{nvml.GPM_METRIC_SM_UTIL, gpmPercent, &g.activity.SMRatio},
		{nvml.GPM_METRIC_SM_OCCUPANCY, gpmPercent, &g.activity.SMOccupancyRatio},
		{nvml.GPM_METRIC_ANY_TENSOR_UTIL, gpmPercent, &g.activity.TensorRatio},
		{nvml.GPM_METRIC_DRAM_BW_UTIL, gpmPercent, &g.activity.DRAMRatio},
		{nvml.GPM_METRIC_FP64_UTIL, gpmPercent, &g.activity.FP64Ratio},
		{nvml.GPM_METRIC_FP32_UTIL, gpmPercent, &g.activity.FP32Ratio},
		{nvml.GPM_METRIC_FP16_UTIL, gpmPercent, &g.activity.FP16Ratio},
		{nvml.GPM_METRIC_INTEGER_UTIL, gpmPercent, &g.activity.IntegerRatio},
		{nvml.GPM_METRIC_HMMA_TENSOR_UTIL, gpmPercent, &g.activity.TensorHalfRatio},
		{nvml.GPM_METRIC_IMMA_TENSOR_UTIL, gpmPercent, &g.activity.TensorIntegerRatio},
		{nvml.GPM_METRIC_PCIE_TX_PER_SEC, mebi, &g.pcie.Transmit},
		{nvml.GPM_METRIC_PCIE_RX_PER_SEC, mebi, &g.pcie.Receive},
		{nvml.GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC, mebi, &g.nvlink.Transmit},
		{nvml.GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC, mebi, &g.nvlink.Receive},
	}
}

// gpmPercent allows for a quotient of two counters that ends a hair above 100.
func gpmPercent(v float64) float64 {
	if v > 100 && v < 101 {
		return 1
	}
	return percent(v)
}

func (d *device) planGPM() {
	d.gpm = call(once, "nvmlGpmQueryDeviceSupport", func() nvml.Return {
		support, ret := d.handle.GpmQueryDeviceSupport()
		if ret == nvml.SUCCESS && support.IsSupportedDevice == 0 {
			return nvml.ERROR_NOT_SUPPORTED
		}
		return ret
	}).onlyIf(func() bool { return d.driver.gpm && d.driver.lib.has("nvmlGpmSampleFree") })

	// The byte counters among the fields wrap within a second, so the only other way is the call that sleeps.
	sleeping := func(counter nvml.PcieUtilCounter, into *gpu.Value) *step {
		return scalar(live, "nvmlDeviceGetPcieThroughput", with(d.handle.GetPcieThroughput, counter), kilo, into).
			onlyIf(func() bool { return d.driver.pcieThroughput && !into.Present() })
	}
	rate := &d.r.PCIe.BytesPerSecond
	d.standIns = append(d.standIns, sleeping(nvml.PCIE_UTIL_TX_BYTES, &rate.Transmit), sleeping(nvml.PCIE_UTIL_RX_BYTES, &rate.Receive))
}

// readGPM samples the GPU and each of its slices. The caller holds the gate.
func (d *device) readGPM() {
	d.abandonGPM()
	if d.do(d.gpm) != nvml.SUCCESS {
		return
	}
	whole := d.sample(monitorKey{}, &d.gpmWhole, "nvmlGpmSampleGet", d.handle.GpmSampleGet)
	d.r.Activity, d.r.PCIe.BytesPerSecond, d.r.NVLink.BytesPerSecond = whole.activity, whole.pcie, whole.nvlink

	inUse := map[monitorKey]bool{{}: true}
	for i := range d.r.MIGInstances {
		m := &d.r.MIGInstances[i]
		key := monitorKey{m.ID, m.Devices[0].UUID}
		if key.uuid == "" {
			continue
		}
		inUse[key] = true
		m.Activity = d.sample(key, &d.gpmSlices, "nvmlGpmMigSampleGet", func(s nvml.GpmSample) nvml.Return {
			return d.handle.GpmMigSampleGet(m.ID, s)
		}).activity
	}
	for key, m := range d.monitors {
		if !inUse[key] {
			m.free(d.driver.lib)
			delete(d.monitors, key)
		}
	}
}

// abandonGPM clears the GPU's activity, so that a failure leaves a gap and never an old value.
func (d *device) abandonGPM() {
	d.r.Activity, d.r.PCIe.BytesPerSecond, d.r.NVLink.BytesPerSecond = gpu.Activity{}, gpu.Directions{}, gpu.Directions{}
}

func (d *device) sample(key monitorKey, when *schedule, symbol string, take func(nvml.GpmSample) nvml.Return) gpmResult {
	m := d.monitors[key]
	if m == nil {
		m = &monitor{}
		d.monitors[key] = m
	}
	now := d.driver.now()
	if now.Sub(m.sampled) < minSampleGap {
		return m.result
	}
	paired := !m.sampled.IsZero()
	m.result, m.sampled = gpmResult{}, time.Time{}
	if !when.due(d.now) {
		return m.result
	}
	if m.current == nil {
		if m.current, _ = get(d, "nvmlGpmSampleAlloc", d.driver.lib.GpmSampleAlloc); m.current == nil {
			return m.result
		}
	}
	if when.note(d.call(symbol, func() nvml.Return { return take(m.current) }), d.now); !when.ok() {
		return m.result
	}
	if paired {
		d.compare(m)
	}
	m.previous, m.current, m.sampled = m.current, m.previous, d.driver.now()
	return m.result
}

func (d *device) compare(m *monitor) {
	metrics := m.result.metrics()
	request := &d.gpmRequest
	request.NumMetrics, request.Sample1, request.Sample2 = uint32(len(metrics)), m.previous, m.current
	for i, metric := range metrics {
		request.Metrics[i] = nvml.GpmMetric{MetricId: uint32(metric.id), NvmlReturn: uint32(nvml.ERROR_NOT_SUPPORTED)}
	}
	if d.call("nvmlGpmMetricsGet", func() nvml.Return { return d.driver.lib.GpmMetricsGet(request) }) != nvml.SUCCESS {
		return
	}
	for i, metric := range metrics {
		if answer := &request.Metrics[i]; nvml.Return(answer.NvmlReturn) == nvml.SUCCESS {
			*metric.into = gpu.Some(metric.unit(answer.Value))
		}
	}
}

func (m *monitor) free(lib *library) {
	for _, s := range [...]nvml.GpmSample{m.previous, m.current} {
		if s != nil {
			_ = lib.call("nvmlGpmSampleFree", s.Free) // Nothing could be done about a failure.
		}
	}
}

func (d *device) freeMonitors() {
	for _, m := range d.monitors {
		m.free(d.driver.lib)
	}
	clear(d.monitors)
}
