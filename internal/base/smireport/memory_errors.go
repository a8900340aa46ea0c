package smireport

import (
	"cmp"

	"github.com/gputl/gputl/collector/gpu"
)

func eccOf(g *node) gpu.ECC {
	section := g.child("ecc_errors")
	lifetime := section.child("aggregate")
	ecc := eccCountsOf(section.child("volatile"))
	ecc.Lifetime = eccCountsOf(lifetime).Total
	ecc.SRAMThresholdExceeded = lifetime.flag("sram_threshold_exceeded")
	ecc.Enabled = g.child("ecc_mode").flag("current", "current_ecc")
	return ecc
}

// eccCountsOf reads the volatile or the aggregate section, in either of its layouts.
func eccCountsOf(n *node) gpu.ECC {
	if n.child("single_bit") != nil {
		return eccCountsByBits(n)
	}
	return eccCountsByMemory(n)
}

// eccCountsByBits reads the older layout, which has a section for single-bit errors and one for double-bit errors.
func eccCountsByBits(n *node) gpu.ECC {
	countsAt := func(location string) gpu.ErrorCounts {
		return gpu.ErrorCounts{
			Corrected:   n.child("single_bit").number(count, location),
			Uncorrected: n.child("double_bit").number(count, location),
		}
	}
	return gpu.ECC{
		Total: countsAt("total"),
		L1:    countsAt("l1_cache"),
		L2:    countsAt("l2_cache"),
		DRAM:  countsAt("device_memory"),
	}
}

// eccCountsByMemory reads the newer layout, which has fields for DRAM and for SRAM.
func eccCountsByMemory(n *node) gpu.ECC {
	var ecc gpu.ECC
	ecc.DRAM.Corrected = n.number(count, "dram_correctable")
	ecc.DRAM.Uncorrected = n.number(count, "dram_uncorrectable")
	ecc.SRAM.Corrected = n.number(count, "sram_correctable")
	ecc.SRAM.Uncorrected = n.number(count, "sram_uncorrectable")
	if !ecc.SRAM.Uncorrected.Present() {
		parity := n.number(count, "sram_uncorrectable_parity")
		secDED := n.number(count, "sram_uncorrectable_sec_ded", "sram_uncorrectable_secded")
		ecc.SRAM.Uncorrected = sum(parity, secDED)
	}
	ecc.Total.Corrected = sum(ecc.DRAM.Corrected, ecc.SRAM.Corrected)
	ecc.Total.Uncorrected = sum(ecc.DRAM.Uncorrected, ecc.SRAM.Uncorrected)

	// Only the table and CSV have totals of their own.
	ecc.Total.Corrected = cmp.Or(ecc.Total.Corrected, n.number(count, "total_correctable"))
	total := n.number(count, "total_uncorrectable")
	if total.Present() && total.Or(0) >= ecc.Total.Uncorrected.Or(0) {
		ecc.Total.Uncorrected = total
	}

	// If a counter could not be read, a sum of 0 would be a guess.
	partlyUnread := n != nil && (n.says("Unknown Error") || n.says("GPU requires reset") || n.says("ERR!"))
	if partlyUnread {
		ecc.Total.Corrected = absentIfZero(ecc.Total.Corrected)
		ecc.Total.Uncorrected = absentIfZero(ecc.Total.Uncorrected)
	}
	return ecc
}

func absentIfZero(value gpu.Value) gpu.Value {
	if value.Or(0) == 0 {
		return gpu.Value{}
	}
	return value
}

func remappedRowsOf(n *node) gpu.RemappedRows {
	return gpu.RemappedRows{
		Rows: gpu.ErrorCounts{
			Corrected:   n.number(count, "correctable_error", "remapped_row_corr"),
			Uncorrected: n.number(count, "uncorrectable_error", "remapped_row_unc"),
		},
		Pending: n.flag("pending", "remapped_row_pending"),
		Failed:  n.flag("remapping_failure_occurred", "remapped_row_failure"),
	}
}

func retiredPagesOf(n *node) gpu.RetiredPages {
	pages := func(name, tag string) gpu.Value {
		return sum(n.number(count, name), n.child(tag).number(count, "retired_count"))
	}
	return gpu.RetiredPages{
		Pages: gpu.ErrorCounts{
			Corrected:   pages("single_bit_ecc", "multiple_single_bit_retirement"),
			Uncorrected: pages("double_bit_ecc", "double_bit_retirement"),
		},
		Pending: n.flag(
			"pending_page_blacklist", "pending_page_retirement", "pending", "pending_retirement", "pending_blacklist"),
	}
}
