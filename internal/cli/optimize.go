package cli

import (
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

// optimizeCommand holds the arguments of "optimize".
type optimizeCommand struct {
	id      string
	apply   bool
	revert  bool
	history bool
}

func declareOptimize(d declarer) {
	cmd := d.command(manage, "optimize", "Show, apply or revert the GPU settings that the policy advises. "+
		"--apply and --revert work only if gputld runs with --policy.allow-apply.",
		"optimize",
		"optimize --apply",
		"optimize 3 --revert")
	var c optimizeCommand
	d.gpuArg(cmd, "Limit the command to this GPU: "+gpuIDForms+".").StringVar(&c.id)
	cmd.Flag("apply", "Change the settings as the policy advises.").BoolVar(&c.apply)
	cmd.Flag("revert", "Restore each setting to what it was before gputld first changed it.").BoolVar(&c.revert)
	cmd.Flag("history", "List the changes that gputld has made, newest first.").BoolVar(&c.history)
	d.asks(cmd, c.run)
}

func (c *optimizeCommand) run(e *env, client *api.Client) error {
	changesSettings := c.apply || c.revert
	if (c.apply && c.revert) || (c.history && changesSettings) {
		return badUsage(errors.New("give only one of --apply, --revert and --history"))
	}
	list, err := client.GPUs(e.ctx)
	if err != nil {
		return err
	}
	answer, err := c.send(e, client)
	if err != nil {
		return err
	}
	err = e.report(answer, func(p *printer) {
		printWarnings(p, list)
		if c.history {
			printHistory(p, list, answer.History, list.Find(c.id))
		} else {
			printPlan(p, list, answer, c.revert)
		}
	})
	if failed := countSteps(answer.Steps, api.StepFailed, api.StepUnconfirmed); failed > 0 {
		tried := len(answer.Steps) - countSteps(answer.Steps, api.StepSkipped, api.StepUnchanged)
		return fmt.Errorf("%d of %d changes did not succeed", failed, tried)
	}
	return err
}

func (c *optimizeCommand) send(e *env, client *api.Client) (api.Optimization, error) {
	request := api.OptimizeRequest{GPUID: api.ID(c.id)}
	var answer api.Optimization
	var err error
	switch {
	case c.apply:
		err = client.Post(e.ctx, "optimize/apply", request, &answer)
	case c.revert:
		err = client.Post(e.ctx, "optimize/revert", request, &answer)
	default:
		query := url.Values{"gpu": {c.id}}
		err = client.Get(e.ctx, "optimize?"+query.Encode(), &answer)
	}
	return answer, err
}

func countSteps(steps []api.Step, statuses ...api.StepStatus) int {
	count := 0
	for _, step := range steps {
		if slices.Contains(statuses, step.Status) {
			count++
		}
	}
	return count
}

var stepStyles = map[api.StepStatus]style{
	api.StepApplied:     green,
	api.StepReverted:    green,
	api.StepFailed:      red,
	api.StepUnconfirmed: red,
}

func stepRow(list api.GPUList, step api.Step) []cell {
	return []cell{
		{text: text.Names(list, step.UUID)},
		cellOrDash(step.Setting),
		cellOrDash(text.Setting(step.From)),
		cellOrDash(text.Setting(step.To)),
		{text: string(step.Status), style: stepStyles[step.Status]},
	}
}

// printPlan prints the steps that are planned or were tried, and then what the user can do next.
func printPlan(p *printer, list api.GPUList, plan api.Optimization, reverting bool) {
	var notes []string
	if len(plan.Steps) == 0 {
		notes = []string{whyNoSteps(list, reverting)}
	} else {
		var rows [][]cell
		for _, step := range plan.Steps {
			rows = append(rows, append(stepRow(list, step), cell{text: step.Rule}))
		}
		p.table([]string{"GPU", "SETTING", "FROM", "TO", "STATUS", "RULE"}, rows, 5, 0)
		p.blank()
		notes = stepNotes(list, plan.Steps)
	}
	for _, note := range notes {
		p.line(plain, "%s", note)
	}

	hasPlannedSteps := countSteps(plan.Steps, api.StepPlanned) > 0
	switch {
	case hasPlannedSteps && plan.AllowApply:
		p.line(plain, "Nothing was changed. To make these changes, run gputl optimize --apply.")
	case hasPlannedSteps:
		p.line(plain, "Nothing was changed. To make these changes, start gputld with --policy.allow-apply, "+
			"and run gputl optimize --apply.")
	}
	if len(plan.Standing) > 0 {
		p.line(plain, "Changes that gputl optimize --revert would undo: %d.", len(plan.Standing))
	}
}

// stepNotes returns the messages of the rules and the notes on the steps, each once.
func stepNotes(list api.GPUList, steps []api.Step) []string {
	var notes []string
	addOnce := func(note string) {
		if !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	for _, step := range steps {
		if step.Message != "" {
			addOnce(step.Rule + ": " + step.Message)
		}
		if step.Note != "" {
			addOnce(fmt.Sprintf("GPU %s, %s: %s.", text.Names(list, step.UUID), step.Rule, step.Note))
		}
	}
	return notes
}

func whyNoSteps(list api.GPUList, reverting bool) string {
	switch {
	case reverting:
		return "There is nothing to revert."
	case list.Policy == nil:
		return "There is no advice, since " + errNoPolicy.Error() + "."
	case list.Driver.Paused || list.Driver.Error != nil:
		return "There is no advice while the GPUs cannot be read."
	}
	return "The policy has no advice."
}

// printHistory prints the changes of one GPU, or of all if only is nil, newest first.
func printHistory(p *printer, list api.GPUList, history []api.Step, only *api.GPU) {
	var rows [][]cell
	for _, step := range slices.Backward(history) {
		if only == nil || only.UUID == step.UUID {
			rows = append(rows, append(cells(text.When(step.Time)), stepRow(list, step)...))
		}
	}
	if len(rows) == 0 {
		p.line(plain, "No setting has been changed.")
		return
	}
	p.table([]string{"TIME", "GPU", "SETTING", "FROM", "TO", "STATUS"}, rows, 1, 2)
}
