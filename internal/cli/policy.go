package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/cli/policycheck"
	"github.com/gputl/gputl/internal/render/text"
	"github.com/gputl/gputl/policy"
)

func declarePolicy(d declarer) {
	parent := d.command(manage, "policy", "Check and test a policy, and see what it makes of the GPUs.",
		"policy check examples/policies", "policy pools", "policy explain 0")

	cmd := subcommand(parent, "check", "Find the mistakes in a policy folder. Needs no gputld.", "policy check /etc/gputl/policy")
	checked := cmd.Arg("dir", "The folder, or one of its files.").Required().String()
	strict := cmd.Flag("strict", "Exit 1 for a warning too: a rule that fails on a made-up GPU.").Bool()
	d.does(cmd, func(e *env) error { return checkPolicy(e, *checked, *strict) })

	cmd = subcommand(parent, "test", "Run a policy folder's *_test.gsky files. Needs no gputld.", "policy test /etc/gputl/policy")
	tested := cmd.Arg("dir", "The folder, or one of its test files.").Required().String()
	d.does(cmd, func(e *env) error { return testPolicy(e, *tested) })

	cmd = subcommand(parent, "pools", "List the pools, with their GPUs best first.",
		"policy pools", "policy pools examples/policies --sim.gpus H100:4,T4", "policy pools examples/policies --smi.report nvidia-smi.txt")
	pooled := declareSubject(cmd)
	d.does(cmd, func(e *env) error {
		list, err := pooled.list(e)
		if err != nil {
			return err
		}
		return e.report(list.Policy, func(p *printer) { printPools(p, list) })
	})

	cmd = subcommand(parent, "explain", "Say why each pool admits or refuses a GPU.",
		"policy explain 0", "policy explain 0 examples/policies --smi.report nvidia-smi.txt")
	id := d.gpuArg(cmd, "Index, UUID or PCI address of the GPU.").Required().String()
	explained := declareSubject(cmd)
	d.does(cmd, func(e *env) error {
		list, err := explained.list(e)
		if err != nil {
			return err
		}
		g, err := list.Need(*id)
		if err != nil {
			return err
		}
		return e.report(g, func(p *printer) { printExplanation(p, list, g) })
	})
}

func checkPolicy(e *env, dir string, strict bool) error {
	result := policycheck.Check(dir)
	err := e.report(result, func(p *printer) {
		for _, warning := range result.Warnings {
			warn(warning)
		}
		if c := result.Contents; len(result.Errors) == 0 {
			if len(result.Warnings) == 0 {
				p.line(green, "The policy is valid.")
			} else {
				p.line(yellow, "The policy loads, but some of its rules fail (%d).", len(result.Warnings))
			}
			for _, part := range []struct {
				label string
				names []string
			}{{"Files", c.Files}, {"Pools", c.Pools}, {"Checks", c.Checks}, {"Advice", c.Advice}} {
				p.wrap(fmt.Sprintf("  %-8s", part.label), cell{text: text.OrDash(strings.Join(part.names, ", "))})
			}
		}
	})
	if len(result.Errors) > 0 || strict && len(result.Warnings) > 0 {
		for _, mistake := range result.Errors {
			complain(mistake)
		}
		return exit{status: 1}
	}
	return err
}

func testPolicy(e *env, dir string) error {
	loaded, err := policy.Load(dir)
	if err != nil {
		return err
	}
	results, failed := loaded.Test(policycheck.Sound), 0
	if len(results) == 0 {
		return fmt.Errorf("%s has no *_test.gsky file", dir)
	}
	for _, r := range results {
		if r.Error != "" {
			failed++
		}
	}
	err = e.report(map[string]any{"tests": results, "passed": len(results) - failed, "failed": failed}, func(p *printer) {
		for _, r := range results {
			if r.Error != "" {
				p.line(red, "FAIL %s", text.Join(" in ", r.Name, r.File))
				p.write("  " + safe(r.Error) + "\n") // On one line, for editors.
			}
			for _, text := range r.Printed {
				p.wrap("  "+r.Name+": ", cell{text, dim})
			}
		}
		if failed > 0 {
			p.line(red, "Tests: %d failed, %d passed.", failed, len(results)-failed)
		} else {
			p.line(green, "Tests: %d passed.", len(results))
		}
	})
	if failed > 0 {
		return exit{status: 1}
	}
	return err
}

var errNoPolicy = errors.New("gputld has no policy; start it with --policy.dir")

func printPools(p *printer, list api.GPUList) {
	printWarnings(p, list)
	var rows [][]cell
	for _, pool := range list.Policy.Pools {
		rows = append(rows, cells(pool.Name, fmt.Sprintf("%d/%d", len(pool.Members), len(list.GPUs)), text.OrDash(text.Names(list, pool.Members...))))
	}
	if len(rows) == 0 {
		p.line(plain, "The policy defines no pool.")
	} else {
		p.table([]string{"POOL", "ELIGIBLE", "GPUS, BEST FIRST"}, rows, 2, 0)
	}
	var left []string
	for i := range list.GPUs {
		if g := &list.GPUs[i]; len(rows) > 0 && g.EligibleFor() == nil {
			left = append(left, g.UUID)
		}
	}
	if left != nil {
		p.blank()
		p.line(yellow, "In no pool: %s. gputl policy explain ID says why.", text.Names(list, left...))
	}
}

func printExplanation(p *printer, list api.GPUList, g *api.GPU) {
	printWarnings(p, list)
	p.line(stateStyles[g.Health.State], "%s: %s", text.Join(", ", "GPU "+text.Name(g), g.Model), g.Health.State)
	for _, f := range g.Health.Findings {
		p.wrap("  - ", cell{text: fmt.Sprintf("%s (%s/%s)", f.Message, f.Check, f.Reason)})
	}
	printRegistration(p, g.Registration)
	if r := g.Registration; r != nil && r.Pool != "" && list.Policy.Pool(r.Pool) == nil {
		p.line(yellow, "No policy defines that pool.")
	}
	if g.Policy == nil {
		return
	}
	for _, a := range g.Policy.Pools {
		if p.blank(); a.Eligible {
			p.line(green, "%s: admitted", a.Pool)
		} else {
			p.line(yellow, "%s: refused", a.Pool)
		}
		for _, reason := range a.Reasons {
			p.wrap("  - ", cell{text: reason})
		}
	}
	for _, a := range g.Policy.Advice {
		p.blank()
		p.line(plain, "Advice from %s: %s", a.Rule, a.Message)
	}
}
