//go:build linux && cgo

package nvidia

import (
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// planCalls lists the readings that have a call of their own. fields.go lists those that come in one batch.
func (d *device) planCalls() {
	h := d.handle
	r := &d.readings
	d.probes = []*step{
		call(everyRead, "nvmlDeviceGetUtilizationRates", func() nvml.Return {
			rates, ret := h.GetUtilizationRates()
			r.UtilizationRatio = number(rates.Gpu, ret, percent)
			r.MemoryBusyRatio = number(rates.Memory, ret, percent)
			return ret
		}),
		memory(h, &r.Memory),
		d.planTemperature(),
		scalar(everyRead, "nvmlDeviceGetPowerUsage", h.GetPowerUsage, milli, &r.PowerWatts),
		d.planClock(everyRead, nvml.CLOCK_SM, &r.ClockHertz.SM),
	}

	d.details = []*step{
		d.planEvents(),
		scalar(everyRead, "nvmlDeviceGetEncoderUtilization",
			first(h.GetEncoderUtilization), percent, &r.EncoderUtilizationRatio),
		scalar(everyRead, "nvmlDeviceGetDecoderUtilization",
			first(h.GetDecoderUtilization), percent, &r.DecoderUtilizationRatio),
		scalar(everyRead, "nvmlDeviceGetMarginTemperature", d.margin, plain, &r.TemperatureMarginCelsius),
		d.planClock(everyRead, nvml.CLOCK_GRAPHICS, &r.ClockHertz.Graphics),
		d.planClock(everyRead, nvml.CLOCK_MEM, &r.ClockHertz.Memory),
		d.planClock(everyMinute, nvml.CLOCK_VIDEO, &r.ClockHertz.Video),
		scalar(everyMinute, "nvmlDeviceGetPerformanceState", d.performanceState, plain, &r.PerformanceState).
			dueOnChangeOf(&r.ClockHertz.Memory),
		scalar(every10s, "nvmlDeviceGetCurrPcieLinkGeneration", h.GetCurrPcieLinkGeneration, plain, &r.PCIe.Generation),
		scalar(every10s, "nvmlDeviceGetCurrPcieLinkWidth", h.GetCurrPcieLinkWidth, plain, &r.PCIe.Width),
		store(once, "nvmlDeviceGetVirtualizationMode", h.GetVirtualizationMode, &d.virtualization),
		d.planFabric(),
		d.planLicense(),
		call(everyMinute, "nvmlDeviceGetBAR1MemoryInfo", func() nvml.Return {
			bar1, ret := h.GetBAR1MemoryInfo()
			r.BAR1 = memoryOf(bar1.Bar1Total, bar1.Bar1Used, bar1.Bar1Free, ret)
			return ret
		}),
		enabled(everyMinute, "nvmlDeviceGetPersistenceMode", h.GetPersistenceMode, &r.PersistenceMode),
		enabled(everyMinute, "nvmlDeviceGetDisplayActive", h.GetDisplayActive, &r.DisplayActive),
		enabled(everyMinute, "nvmlDeviceGetDisplayMode", h.GetDisplayMode, &r.DisplayAttached),
		named(everyMinute, "nvmlDeviceGetComputeMode", h.GetComputeMode, computeModes, &r.ComputeMode),
	}
	d.planThrottleReasons()
	d.planLimits()
	d.planFans()
}

// planLimits lists the limits of the hardware, which never change.
func (d *device) planLimits() {
	h := d.handle
	r := &d.readings
	maxClock := func(domain nvml.ClockType, into *gpu.Value) *step {
		return scalar(once, "nvmlDeviceGetMaxClockInfo", with(h.GetMaxClockInfo, domain), mega, into)
	}
	temperature := func(threshold nvml.TemperatureThresholds, into *gpu.Value) *step {
		read := with(h.GetTemperatureThreshold, threshold)
		return scalar(once, "nvmlDeviceGetTemperatureThreshold", read, plain, into)
	}
	d.details = append(d.details,
		maxClock(nvml.CLOCK_GRAPHICS, &r.ClockMaxHertz.Graphics),
		maxClock(nvml.CLOCK_SM, &r.ClockMaxHertz.SM),
		maxClock(nvml.CLOCK_MEM, &r.ClockMaxHertz.Memory),
		maxClock(nvml.CLOCK_VIDEO, &r.ClockMaxHertz.Video),
		temperature(nvml.TEMPERATURE_THRESHOLD_GPU_MAX, &r.TemperatureLimits.Operating),
		temperature(nvml.TEMPERATURE_THRESHOLD_SLOWDOWN, &r.TemperatureLimits.Slowdown),
		temperature(nvml.TEMPERATURE_THRESHOLD_SHUTDOWN, &r.TemperatureLimits.Shutdown),
		temperature(nvml.TEMPERATURE_THRESHOLD_MEM_MAX, &r.TemperatureLimits.MemoryOperating),
		scalar(once, "nvmlDeviceGetMaxPcieLinkGeneration", h.GetMaxPcieLinkGeneration, plain, &r.PCIe.MaxGeneration),
		scalar(once, "nvmlDeviceGetMaxPcieLinkWidth", h.GetMaxPcieLinkWidth, plain, &r.PCIe.MaxWidth),
		scalar(once, "nvmlDeviceGetPowerManagementDefaultLimit",
			h.GetPowerManagementDefaultLimit, milli, &r.PowerDefaultLimitWatts),
		call(once, "nvmlDeviceGetPowerManagementLimitConstraints", func() nvml.Return {
			low, high, ret := h.GetPowerManagementLimitConstraints()
			r.PowerMinLimitWatts = number(low, ret, milli)
			r.PowerMaxLimitWatts = number(high, ret, milli)
			return ret
		}),
	)
}

func (d *device) planClock(every time.Duration, domain nvml.ClockType, into *gpu.Value) *step {
	return scalar(every, "nvmlDeviceGetClockInfo", with(d.handle.GetClockInfo, domain), mega, into)
}

// planTemperature prefers the deprecated call, which every driver so far has.
func (d *device) planTemperature() *step {
	into := &d.readings.TemperatureCelsius
	deprecated := with(d.handle.GetTemperature, nvml.TEMPERATURE_GPU)
	return scalar(everyRead, "nvmlDeviceGetTemperature", deprecated, plain, into).
		or(scalar(everyRead, "nvmlDeviceGetTemperatureV", d.temperatureV, plain, into))
}

var computeModes = map[nvml.ComputeMode]gpu.ComputeMode{
	nvml.COMPUTEMODE_DEFAULT:           gpu.ComputeDefault,
	nvml.COMPUTEMODE_EXCLUSIVE_THREAD:  gpu.ComputeExclusiveThread,
	nvml.COMPUTEMODE_PROHIBITED:        gpu.ComputeProhibited,
	nvml.COMPUTEMODE_EXCLUSIVE_PROCESS: gpu.ComputeExclusiveProcess,
}

// memory reads the memory of a GPU or a MIG instance. Only the call's second version tells reserved from used memory.
func memory(h nvml.Device, into *gpu.Memory) *step {
	return call(everyRead, "nvmlDeviceGetMemoryInfo_v2", func() nvml.Return {
		m, ret := h.GetMemoryInfo_v2()
		*into = memoryOf(m.Total, m.Used, m.Free, ret)
		into.ReservedBytes = number(m.Reserved, ret, plain)
		return ret
	}).or(call(everyRead, "nvmlDeviceGetMemoryInfo", func() nvml.Return {
		m, ret := h.GetMemoryInfo()
		*into = memoryOf(m.Total, m.Used, m.Free, ret)
		return ret
	}))
}

func memoryOf(total, used, free uint64, ret nvml.Return) gpu.Memory {
	return gpu.Memory{
		TotalBytes: number(total, ret, plain),
		UsedBytes:  number(used, ret, plain),
		FreeBytes:  number(free, ret, plain),
	}
}

func (d *device) temperatureV() (int32, nvml.Return) {
	t, ret := d.handle.GetTemperatureV().V1()
	return t.Temperature, ret
}

func (d *device) margin() (int32, nvml.Return) {
	m, ret := d.handle.GetMarginTemperature()
	return m.MarginTemperature, ret
}

func (d *device) performanceState() (nvml.Pstates, nvml.Return) {
	state, ret := d.handle.GetPerformanceState()
	if ret == nvml.SUCCESS && state == nvml.PSTATE_UNKNOWN {
		return 0, nvml.ERROR_NOT_FOUND
	}
	return state, ret
}

// maxFans bounds a count that comes from the driver.
const maxFans = 8

func (d *device) planFans() {
	var count int
	counter := store(once, "nvmlDeviceGetNumFans", d.handle.GetNumFans, &count)
	d.details = append(d.details, counter)
	for i := range maxFans {
		s := call(every10s, "nvmlDeviceGetFanSpeed_v2", func() nvml.Return {
			speed, ret := d.handle.GetFanSpeed_v2(i)
			for len(d.readings.FanSpeedRatios) <= i {
				d.readings.FanSpeedRatios = append(d.readings.FanSpeedRatios, gpu.Value{})
			}
			d.readings.FanSpeedRatios[i] = number(speed, ret, percent)
			return ret
		})
		// Drivers before 510 cannot count fans, but do answer for the first.
		mayExist := func() bool { return i < count || (i == 0 && refused(counter.lastResult)) }
		d.details = append(d.details, s.onlyIf(mayExist))
	}
}
