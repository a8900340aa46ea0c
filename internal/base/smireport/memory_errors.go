package smireport

import (
	"cmp"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

func eccOf(g *node) gpu.ECC {
	errors := g.child("ecc_errors")
	ecc, lifetime := eccCountsOf(errors.child("volatile")), errors.child("aggregate")
	ecc.Lifetime = eccCountsOf(lifetime).Total
	ecc.SRAMThresholdExceeded = lifetime.flag("sram_threshold_exceeded")
	ecc.Enabled = g.child("ecc_mode").flag("current", "current_ecc")
	return ecc
}

// eccCountsOf reads the volatile or the aggregate section, in either of its layouts.
func eccCountsOf(n *node) (ecc gpu.ECC) {
	if single, double := n.child("single_bit"), n.child("double_bit"); single != nil {
		at := func(name string) gpu.ErrorCounts {
			return gpu.ErrorCounts{Corrected: single.number(count, name), Uncorrected: double.number(count, name)}
		}
		return gpu.ECC{Total: at("total"), L1: at("l1_cache"), L2: at("l2_cache"), DRAM: at("device_memory")}
	}
	ecc.DRAM = gpu.ErrorCounts{Corrected: n.number(count, "dram_correctable"), Uncorrected: n.number(count, "dram_uncorrectable")}
	ecc.SRAM = gpu.ErrorCounts{Corrected: n.number(count, "sram_correctable"), Uncorrected: n.number(count, "sram_uncorrectable")}
	if !ecc.SRAM.Uncorrected.Present() {
		ecc.SRAM.Uncorrected = sum(n.number(count, "sram_uncorrectable_parity"), n.number(count, "sram_uncorrectable_sec_ded", "sram_uncorrectable_secded"))
	}
	ecc.Total = gpu.ErrorCounts{Corrected: sum(ecc.DRAM.Corrected, ecc.SRAM.Corrected), Uncorrected: sum(ecc.DRAM.Uncorrected, ecc.SRAM.Uncorrected)}
	// Only the table and CSV have these.
	ecc.Total.Corrected = cmp.Or(ecc.Total.Corrected, n.number(count, "total_correctable"))
	if total := n.number(count, "total_uncorrectable"); total.Present() && total.Or(0) >= ecc.Total.Uncorrected.Or(0) {
		ecc.Total.Uncorrected = total
	}
	if n != nil && (n.says("Unknown Error") || n.says("GPU requires reset") || n.says("ERR!")) {
		// A part could not be read, so a sum of 0 would be a guess.
		for _, total := range []*gpu.Value{&ecc.Total.Corrected, &ecc.Total.Uncorrected} {
			if total.Or(0) == 0 {
				*total = gpu.Value{}
			}
		}
	}
	return ecc
}

func repairsOf(g *node) (rows gpu.RemappedRows, pages gpu.RetiredPages) {
	n := g.child("remapped_rows")
	rows.Rows.Corrected = n.number(count, "correctable_error", "remapped_row_corr")
	rows.Rows.Uncorrected = n.number(count, "uncorrectable_error", "remapped_row_unc")
	rows.Pending = n.flag("pending", "remapped_row_pending")
	rows.Failed = n.flag("remapping_failure_occurred", "remapped_row_failure")

	n = g.child("retired_pages")
	pages.Pages.Corrected = sum(n.number(count, "single_bit_ecc"), n.child("multiple_single_bit_retirement").number(count, "retired_count"))
	pages.Pages.Uncorrected = sum(n.number(count, "double_bit_ecc"), n.child("double_bit_retirement").number(count, "retired_count"))
	pages.Pending = n.flag("pending_page_blacklist", "pending_page_retirement", "pending", "pending_retirement", "pending_blacklist")
	return rows, pages
}

// recoveryWords is searched in order, since the wording differs between drivers but these words do not.
var recoveryWords = []struct {
	word   string
	action gpu.RecoveryAction
}{
	{"none", gpu.RecoveryNone}, {"p2p", gpu.RecoveryDrainP2P}, {"drain", gpu.RecoveryDrainAndReset}, {"imex", gpu.RecoveryIMEXDomain},
	{"bus", gpu.RecoveryBusReset}, {"system", gpu.RecoverySystemReboot}, {"reboot", gpu.RecoveryNodeReboot}, {"reset", gpu.RecoveryGPUReset},
}

func recoveryOf(g *node) gpu.RecoveryAction {
	said := strings.ToLower(g.text("gpu_recovery_action"))
	for _, w := range recoveryWords {
		if strings.Contains(said, w.word) {
			return w.action
		}
	}
	status := g.child("gpu_reset_status")
	switch reset := status.flag("reset_required"); {
	case reset.Or(false):
		return gpu.RecoveryGPUReset
	case status.flag("drain_and_reset_recommended").Or(false):
		return gpu.RecoveryDrainAndReset
	case reset.Present():
		return gpu.RecoveryNone
	}
	return ""
}
