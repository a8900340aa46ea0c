package health

import "fmt"

var rowRemapCheck = &check{
	name:     "row_remap",
	about:    "A bad memory row or page waits for a reset to be taken out of use, or the GPU cannot repair any more.",
	settings: []*Setting{maxRetiredPages},
	examine:  examineMemoryRepairs,
	faults: []simulatedFault{
		{kind: "remap_pending", reason: "remap_pending"},
		{kind: "remap_failed", reason: "remap_failed"},
		{kind: "retired_pages", reason: "retired_pages"},
	},
}

var maxRetiredPages = &Setting{
	Name:  "retired_pages",
	Value: 60,
	Rationale: "A GPU with this many retired pages should be replaced. " +
		"NVIDIA replaces a GPU at 60, and the GPU's table has room for 64.",
}

// examineMemoryRepairs covers both ways to repair memory: newer GPUs remap rows, and older ones retire pages.
func examineMemoryRepairs(e *Exam) {
	examineRemappedRows(e)
	examineRetiredPages(e)
}

func examineRemappedRows(e *Exam) {
	rows := &e.GPU.Readings.RemappedRows
	if pending, known := rows.Pending.Get(); known {
		e.failIf(pending, "remap_pending", func() Condition {
			const message = "A bad memory row is waiting for a reset to be remapped."
			return Condition{State: Degraded, Action: ResetGPU, Message: message}
		})
	}
	if failed, known := rows.Failed.Get(); known {
		e.failIf(failed, "remap_failed", func() Condition {
			return Condition{State: Unhealthy, Action: ReplaceGPU, Message: "A bad memory row could not be remapped."}
		})
	}
}

func examineRetiredPages(e *Exam) {
	if pending, known := e.GPU.Readings.RetiredPages.Pending.Get(); known {
		e.failIf(pending, "retirement_pending", func() Condition {
			const message = "A bad memory page is waiting for a reset to be retired."
			return Condition{State: Degraded, Action: ResetGPU, Message: message}
		})
	}

	pages := &e.GPU.Readings.RetiredPages.Pages
	retired := pages.Corrected.Or(0) + pages.Uncorrected.Or(0)
	tooMany := retired > 0 && retired >= e.value(maxRetiredPages)
	// One count can show that there are too many, but it takes both to show that there are not.
	hasBothCounts := pages.Corrected.Present() && pages.Uncorrected.Present()
	if !tooMany && !hasBothCounts {
		return
	}
	e.failIf(tooMany, "retired_pages", func() Condition {
		message := fmt.Sprintf("%.0f memory pages have been retired.", retired)
		return Condition{State: Unhealthy, Action: ReplaceGPU, Message: message}
	})
}
