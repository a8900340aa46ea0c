//go:build linux && cgo

package nvidia

import (
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// minSampleGap is a little over the 100 ms that the driver needs between two samples.
const minSampleGap = 110 * time.Millisecond

// gpmSamples holds two samples of the GPU's performance monitor (GPM). Activity is the difference between them.
// Each read compares its sample with that of the read before, so nothing sleeps.
type gpmSamples struct {
	previous, current nvml.GpmSample
	// sampled is when previous was taken, or zero if it cannot be used.
	sampled time.Time
	result  gpmResult
}

type gpmResult struct {
	activity     gpu.Activity
	pcie, nvlink gpu.Directions
}

// A gpmKey names one MIG instance, or the whole GPU if it is zero. The instance's id alone would not do: ids are
// reused, and the two samples must be of the same instance.
type gpmKey struct {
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

	// Without GPM, PCIe traffic can be had only from a call that sleeps for 20 ms. The byte counters among the fields
	// have 32 bits, and wrap within a second.
	throughput := func(counter nvml.PcieUtilCounter, into *gpu.Value) *step {
		return scalar(everyRead, "nvmlDeviceGetPcieThroughput", with(d.handle.GetPcieThroughput, counter), kilo, into).
			onlyIf(func() bool { return d.driver.pcieThroughput && !into.Present() })
	}
	rate := &d.readings.PCIe.BytesPerSecond
	d.fallbacks = append(d.fallbacks,
		throughput(nvml.PCIE_UTIL_TX_BYTES, &rate.Transmit),
		throughput(nvml.PCIE_UTIL_RX_BYTES, &rate.Receive),
	)
}

// readGPM samples the GPU and each of its MIG instances. The caller holds the lock for exclusive calls.
func (d *device) readGPM() {
	d.clearGPM()
	if d.do(d.gpm) != nvml.SUCCESS {
		return
	}
	d.setGPM(d.sample(gpmKey{}, &d.gpmWhole, "nvmlGpmSampleGet", d.handle.GpmSampleGet))

	inUse := map[gpmKey]bool{{}: true}
	for i := range d.readings.MIGInstances {
		instance := &d.readings.MIGInstances[i]
		key := gpmKey{instance: instance.ID, uuid: instance.Devices[0].UUID}
		if key.uuid == "" {
			continue
		}
		inUse[key] = true
		take := func(sample nvml.GpmSample) nvml.Return { return d.handle.GpmMigSampleGet(instance.ID, sample) }
		instance.Activity = d.sample(key, &d.gpmInstances, "nvmlGpmMigSampleGet", take).activity
	}
	for key, samples := range d.gpmSamples {
		if !inUse[key] {
			samples.free(d.driver.lib)
			delete(d.gpmSamples, key)
		}
	}
}

func (d *device) setGPM(result gpmResult) {
	d.readings.Activity = result.activity
	d.readings.PCIe.BytesPerSecond = result.pcie
	d.readings.NVLink.BytesPerSecond = result.nvlink
}

// clearGPM clears the GPU's activity, so that a failure leaves a gap and never an old value.
func (d *device) clearGPM() { d.setGPM(gpmResult{}) }

// sample takes a sample, and returns the activity since the one before. The first sample gives an empty result.
func (d *device) sample(key gpmKey, when *schedule, symbol string, take func(nvml.GpmSample) nvml.Return) gpmResult {
	samples := d.gpmSamples[key]
	if samples == nil {
		samples = &gpmSamples{}
		d.gpmSamples[key] = samples
	}
	if d.driver.now().Sub(samples.sampled) < minSampleGap {
		return samples.result
	}
	hasPrevious := !samples.sampled.IsZero()
	samples.result = gpmResult{}
	samples.sampled = time.Time{}
	if !when.due(d.now) {
		return gpmResult{}
	}
	if samples.current == nil {
		samples.current, _ = get(d, "nvmlGpmSampleAlloc", d.driver.lib.GpmSampleAlloc)
	}
	if samples.current == nil {
		return gpmResult{}
	}

	ret := d.call(symbol, func() nvml.Return { return take(samples.current) })
	when.note(ret, d.now)
	if ret != nvml.SUCCESS {
		return gpmResult{}
	}
	if hasPrevious {
		d.compare(samples)
	}
	samples.previous, samples.current = samples.current, samples.previous
	samples.sampled = d.driver.now()
	return samples.result
}

// compare has the driver work out the activity between two samples, and stores it as their result.
func (d *device) compare(samples *gpmSamples) {
	metrics := samples.result.metrics()
	request := &d.gpmRequest
	request.NumMetrics = uint32(len(metrics))
	request.Sample1 = samples.previous
	request.Sample2 = samples.current
	for i, metric := range metrics {
		request.Metrics[i] = nvml.GpmMetric{MetricId: uint32(metric.id), NvmlReturn: uint32(nvml.ERROR_NOT_SUPPORTED)}
	}
	ret := d.call("nvmlGpmMetricsGet", func() nvml.Return { return d.driver.lib.GpmMetricsGet(request) })
	if ret != nvml.SUCCESS {
		return
	}
	for i, metric := range metrics {
		answer := &request.Metrics[i]
		if nvml.Return(answer.NvmlReturn) == nvml.SUCCESS {
			*metric.into = gpu.Some(metric.unit(answer.Value))
		}
	}
}

func (s *gpmSamples) free(lib *library) {
	for _, sample := range [...]nvml.GpmSample{s.previous, s.current} {
		if sample != nil {
			_ = lib.call("nvmlGpmSampleFree", sample.Free) // Nothing could be done about a failure.
		}
	}
}

func (d *device) freeGPMSamples() {
	for _, samples := range d.gpmSamples {
		samples.free(d.driver.lib)
	}
	clear(d.gpmSamples)
}
