package cli

import (
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

func declareOptimize(d declarer) {
	cmd := d.command(manage, "optimize", "Show the policy's advice as a plan, apply it, or take it back. Changes need gputld --policy.allow-apply.",
		"optimize", "optimize --apply", "optimize 3 --revert")
	id := d.gpuArg(cmd, "Only this GPU.").String()
	apply := cmd.Flag("apply", "Make the planned changes.").Bool()
	revert := cmd.Flag("revert", "Restore each setting to what it was before gputld first changed it.").Bool()
	history := cmd.Flag("history", "Show the record of changes.").Bool()
	d.asks(cmd, func(e *env, c *api.Client) error {
		if *apply && *revert || *history && (*apply || *revert) {
			return exit{2, errors.New("give only one of --apply, --revert and --history")}
		}
		list, err := c.GPUs(e.ctx)
		if err != nil {
			return err
		}
		var o api.Optimization
		switch request := (api.OptimizeRequest{GPUID: api.ID(*id)}); {
		case *apply:
			err = c.Post(e.ctx, "optimize/apply", request, &o)
		case *revert:
			err = c.Post(e.ctx, "optimize/revert", request, &o)
		default:
			err = c.Get(e.ctx, "optimize?"+url.Values{"gpu": {*id}}.Encode(), &o)
		}
		if err != nil {
			return err
		}
		err = e.report(o, func(p *printer) {
			if printWarnings(p, list); *history {
				printHistory(p, list, o.History, list.Find(*id))
			} else {
				printPlan(p, list, o, *revert)
			}
		})
		if n := count(o.Steps, api.StepFailed, api.StepUnconfirmed); n > 0 {
			return fmt.Errorf("%d of %d changes did not succeed", n, len(o.Steps)-count(o.Steps, api.StepSkipped, api.StepUnchanged))
		}
		return err
	})
}

func count(steps []api.Step, statuses ...api.StepStatus) (n int) {
	for _, s := range steps {
		if slices.Contains(statuses, s.Status) {
			n++
		}
	}
	return n
}

var statusStyles = map[api.StepStatus]style{api.StepApplied: green, api.StepReverted: green, api.StepFailed: red, api.StepUnconfirmed: red}

func stepRow(list api.GPUList, s api.Step) []cell {
	row := cells(text.Names(list, s.UUID), text.OrDash(s.Setting), text.OrDash(text.Setting(s.From)), text.OrDash(text.Setting(s.To)))
	return append(row, cell{string(s.Status), statusStyles[s.Status]})
}

func printPlan(p *printer, list api.GPUList, o api.Optimization, reverting bool) {
	var rows [][]cell
	var notes []string
	note := func(text string) {
		if !slices.Contains(notes, text) {
			notes = append(notes, text)
		}
	}
	for _, s := range o.Steps {
		rows = append(rows, append(stepRow(list, s), cell{text: s.Rule}))
		if s.Message != "" {
			note(s.Rule + ": " + s.Message)
		}
		if s.Note != "" {
			note(fmt.Sprintf("GPU %s, %s: %s.", text.Names(list, s.UUID), s.Rule, s.Note))
		}
	}
	switch {
	case len(rows) > 0:
		p.table([]string{"GPU", "SETTING", "FROM", "TO", "STATUS", "RULE"}, rows, 5, 0)
	case reverting:
		note("There is nothing to revert.")
	case list.Policy == nil:
		note("There is no advice, since " + errNoPolicy.Error() + ".")
	case list.Driver.Paused || list.Driver.Error != nil:
		note("There is no advice while the GPUs cannot be read.")
	default:
		note("The policy has no advice.")
	}
	switch {
	case count(o.Steps, api.StepPlanned) == 0:
	case o.AllowApply:
		note("Nothing was changed. gputl optimize --apply does that.")
	default:
		note("Nothing was changed. gputl optimize --apply does that, if gputld is started with --policy.allow-apply.")
	}
	if len(o.Standing) > 0 {
		note(fmt.Sprintf("Changes that gputl optimize --revert takes back: %d.", len(o.Standing)))
	}
	for i, text := range notes {
		if i == 0 && len(rows) > 0 {
			p.blank()
		}
		p.line(plain, "%s", text)
	}
}

func printHistory(p *printer, list api.GPUList, history []api.Step, only *api.GPU) {
	var rows [][]cell
	for _, s := range slices.Backward(history) {
		if only == nil || only.UUID == s.UUID {
			rows = append(rows, append(cells(text.When(s.Time)), stepRow(list, s)...))
		}
	}
	if len(rows) == 0 {
		p.line(plain, "No setting has been changed.")
		return
	}
	p.table([]string{"TIME", "GPU", "SETTING", "FROM", "TO", "STATUS"}, rows, 1, 2)
}
