package health

import (
	"log/slog"
	"slices"
)

// logChanges logs the findings that have begun, changed or ended between two reports.
func logChanges(log *slog.Logger, before, now *Report) {
	if before == nil {
		before = &Report{}
	}
	logFindings(log, NodeID, before.Node.Findings, now.Node.Findings)
	for uuid, v := range now.GPUs {
		logFindings(log, uuid, before.GPUs[uuid].Findings, v.Findings)
	}
}

func logFindings(log *slog.Logger, of string, before, now []Finding) {
	for _, f := range now {
		same := func(old Finding) bool {
			return old.Reason == f.Reason && old.Check == f.Check && old.State == f.State && old.Action == f.Action
		}
		// That the driver cannot be seen is the sampler's news.
		if f.State != Unknown && !slices.ContainsFunc(before, same) {
			log.Warn("finding", "of", of, "check", f.Check, "reason", f.Reason, "state", f.State, "action", f.Action, "evidence", f.Message)
		}
	}
	for _, old := range before {
		if old.State != Unknown && !slices.ContainsFunc(now, func(f Finding) bool { return old.Reason == f.Reason && old.Check == f.Check }) {
			log.Info("finding has ended", "of", of, "check", old.Check, "reason", old.Reason)
		}
	}
}
