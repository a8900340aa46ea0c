//go:build linux && cgo

package nvidia

import (
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// An eccCounter reads the count of corrected or of uncorrected errors.
type eccCounter = func(nvml.MemoryErrorType) (uint64, nvml.Return)

const (
	eccTotalSymbol    = "nvmlDeviceGetTotalEccErrors"
	eccLocationSymbol = "nvmlDeviceGetMemoryErrorCounter"
)

func (d *device) planECC() {
	ecc := &d.readings.ECC
	d.addFallback(d.fields.flag(everyMinute, nvml.FI_DEV_ECC_CURRENT, &ecc.Enabled),
		enabled(everyMinute, "nvmlDeviceGetEccMode", first(d.handle.GetEccMode), &ecc.Enabled))

	// The id of a field of uncorrected errors follows that of the corrected ones.
	plan := func(correctedID uint32, every time.Duration, symbol string, counter eccCounter, into *gpu.ErrorCounts) {
		d.addFallback(d.fields.value(everyRead, correctedID, plain, &into.Corrected),
			scalar(every, symbol, with(counter, nvml.MEMORY_ERROR_TYPE_CORRECTED), plain, &into.Corrected))
		d.addFallback(d.fields.value(everyRead, correctedID+1, plain, &into.Uncorrected),
			scalar(every, symbol, with(counter, nvml.MEMORY_ERROR_TYPE_UNCORRECTED), plain, &into.Uncorrected))
	}
	plan(nvml.FI_DEV_ECC_SBE_VOL_TOTAL, everyRead, eccTotalSymbol, d.eccTotal(nvml.VOLATILE_ECC), &ecc.Total)
	plan(nvml.FI_DEV_ECC_SBE_AGG_TOTAL, everyMinute, eccTotalSymbol, d.eccTotal(nvml.AGGREGATE_ECC), &ecc.Lifetime)
	plan(nvml.FI_DEV_ECC_SBE_VOL_L1, everyMinute, eccLocationSymbol, d.eccAt(nvml.MEMORY_LOCATION_L1_CACHE), &ecc.L1)
	plan(nvml.FI_DEV_ECC_SBE_VOL_L2, everyMinute, eccLocationSymbol, d.eccAt(nvml.MEMORY_LOCATION_L2_CACHE), &ecc.L2)
	plan(nvml.FI_DEV_ECC_SBE_VOL_DEV, everyMinute, eccLocationSymbol, d.eccAt(nvml.MEMORY_LOCATION_DRAM), &ecc.DRAM)
	d.planSRAM()
}

func (d *device) eccTotal(span nvml.EccCounterType) eccCounter {
	return func(kind nvml.MemoryErrorType) (uint64, nvml.Return) { return d.handle.GetTotalEccErrors(kind, span) }
}

func (d *device) eccAt(location nvml.MemoryLocation) eccCounter {
	return func(kind nvml.MemoryErrorType) (uint64, nvml.Return) {
		return d.handle.GetMemoryErrorCounter(kind, nvml.VOLATILE_ECC, location)
	}
}

// planSRAM reads the errors in SRAM, which have no fields.
func (d *device) planSRAM() {
	ecc := &d.readings.ECC
	status := call(every10s, "nvmlDeviceGetSramEccErrorStatus", func() nvml.Return {
		s, ret := d.handle.GetSramEccErrorStatus()
		if ret != nvml.SUCCESS && !ecc.SRAMThresholdExceeded.Present() {
			return ret // The counts came from the older calls, so they must not be cleared.
		}
		ecc.SRAM.Corrected = number(s.VolatileCor, ret, plain)
		ecc.SRAM.Uncorrected = number(s.VolatileUncParity+s.VolatileUncSecDed, ret, plain)
		ecc.SRAMThresholdExceeded = isOn(number(s.BThresholdExceeded, ret, plain))
		return ret
	})
	olderCall := func(kind nvml.MemoryErrorType, into *gpu.Value) *step {
		read := with(d.eccAt(nvml.MEMORY_LOCATION_SRAM), kind)
		return scalar(everyMinute, eccLocationSymbol, read, plain, into).onlyIf(func() bool { return !status.ok() })
	}
	d.fallbacks = append(d.fallbacks,
		status,
		olderCall(nvml.MEMORY_ERROR_TYPE_CORRECTED, &ecc.SRAM.Corrected),
		olderCall(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, &ecc.SRAM.Uncorrected),
	)
}

// planRepairs reads the rows that the GPU has remapped, or on older GPUs the pages that it has retired.
func (d *device) planRepairs() {
	b := d.fields
	rows := &d.readings.RemappedRows
	b.value(every10s, nvml.FI_DEV_REMAPPED_COR, plain, &rows.Rows.Corrected)
	b.value(every10s, nvml.FI_DEV_REMAPPED_UNC, plain, &rows.Rows.Uncorrected)
	b.flag(every10s, nvml.FI_DEV_REMAPPED_FAILURE, &rows.Failed)
	d.addFallback(b.flag(every10s, nvml.FI_DEV_REMAPPED_PENDING, &rows.Pending),
		store(every10s, "nvmlDeviceGetRemappedRows", d.remappedRows, rows))

	pages := &d.readings.RetiredPages
	b.value(every10s, nvml.FI_DEV_RETIRED_SBE, plain, &pages.Pages.Corrected)
	b.value(every10s, nvml.FI_DEV_RETIRED_DBE, plain, &pages.Pages.Uncorrected)
	d.addFallback(b.flag(every10s, nvml.FI_DEV_RETIRED_PENDING, &pages.Pending),
		enabled(every10s, "nvmlDeviceGetRetiredPagesPendingStatus",
			d.handle.GetRetiredPagesPendingStatus, &pages.Pending))
}

func (d *device) remappedRows() (gpu.RemappedRows, nvml.Return) {
	corrected, uncorrected, pending, failed, ret := d.handle.GetRemappedRows()
	counts := gpu.ErrorCounts{Corrected: number(corrected, ret, plain), Uncorrected: number(uncorrected, ret, plain)}
	return gpu.RemappedRows{Rows: counts, Pending: gpu.Some(pending), Failed: gpu.Some(failed)}, ret
}
