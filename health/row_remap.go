package health

import "fmt"

var maxRetiredPages = &Setting{"retired_pages", 60, "NVIDIA replaces a GPU at 60. Its table has room for 64."}

var rowRemapCheck = &check{
	name: "row_remap", about: "Bad memory waits to be replaced, or cannot be.",
	settings: []*Setting{maxRetiredPages},
	examine: func(e *Exam) {
		rows, pages := &e.GPU.Readings.RemappedRows, &e.GPU.Readings.RetiredPages
		if pending, ok := rows.Pending.Get(); ok {
			e.judgeIf(pending, "remap_pending", func() Condition {
				return Condition{Action: ResetGPU, Message: "A bad memory row is waiting for a reset to be remapped."}
			})
		}
		if failed, ok := rows.Failed.Get(); ok {
			e.judgeIf(failed, "remap_failed", func() Condition {
				return Condition{State: Unhealthy, Action: ReplaceGPU, Message: "A bad memory row could not be remapped."}
			})
		}
		if pending, ok := pages.Pending.Get(); ok {
			e.judgeIf(pending, "retirement_pending", func() Condition {
				return Condition{Action: ResetGPU, Message: "A bad memory page is waiting for a reset to be retired."}
			})
		}
		retired := pages.Pages.Corrected.Or(0) + pages.Pages.Uncorrected.Or(0)
		if tooMany := retired > 0 && retired >= e.value(maxRetiredPages); tooMany || pages.Pages.Corrected.Present() && pages.Pages.Uncorrected.Present() {
			e.judgeIf(tooMany, "retired_pages", func() Condition {
				return Condition{State: Unhealthy, Action: ReplaceGPU, Message: fmt.Sprintf("%.0f memory pages have been retired.", retired)}
			})
		}
	},
}
