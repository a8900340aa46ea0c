package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

func declareStatus(d declarer) {
	cmd := d.command(look, "status", "Show what each GPU is doing and how it is, or all about one.",
		"status", "status 3", "status --watch", "status -o json | jq '.gpus[].readings.power_watts'")
	id := d.gpuArg(cmd, "Index, UUID or PCI address of a GPU.").String()
	watching := cmd.Flag("watch", "Show it anew until Ctrl-C. With -o json, print one line each time.").Short('w').Bool()
	interval := cmd.Flag("interval", "How often --watch does so.").Default("2s").Duration()
	d.asks(cmd, func(e *env, c *api.Client) error {
		once := func(e *env) error { return showStatus(e, c, *id) }
		switch {
		case !*watching:
			return once(e)
		case *interval < 100*time.Millisecond:
			return exit{2, errors.New("--interval must be 100ms or more")}
		}
		return watch(e, *interval, once)
	})
}

func showStatus(e *env, c *api.Client, id string) error {
	list, err := c.GPUs(e.ctx)
	if err != nil {
		return err
	}
	if id == "" {
		return e.report(list, func(p *printer) { printOverview(p, list) })
	}
	g, err := list.Need(id)
	if err != nil {
		return err
	}
	return e.report(g, func(p *printer) {
		printWarnings(p, list)
		printDetail(p, g, &list.Driver)
	})
}

func printWarnings(p *printer, list api.GPUList) {
	for _, warning := range text.Warnings(list) {
		p.line(yellow, "%s", warning)
	}
}

func printOverview(p *printer, list api.GPUList) {
	printWarnings(p, list)
	p.line(stateStyles[list.Node.State], "%s", text.Summary(list))
	if versions := text.Join(", ", text.Labelled("Driver", list.Driver.Version), text.Labelled("CUDA", list.Driver.CUDAVersion)); versions != "" {
		p.line(plain, "%s", versions)
	}
	var rows [][]cell
	for _, g := range text.WorstFirst(list) {
		r := g.Readings
		row := cells(text.Name(g), text.OrDash(text.ShortModel(g.Model)), "", text.OrDash(text.Use(r)), text.OrDash(text.Memory(r, "memory_")),
			text.OrDash(text.Show("%.0f°C", 1, r.Get("temperature_celsius"))), text.OrDash(text.Power(r)), text.OrDash(text.Show("%.0f", 1, r.Get("processes"))))
		row[2] = stateCell(g.Health.State)
		rows = append(rows, row)
	}
	p.section([]string{"GPU", "MODEL", "HEALTH", "USE", "MEMORY", "TEMP", "POWER", "PROCS"}, rows, 1)
	advisor{p, &list.Driver}.printAll(list)
	printRegistrations(p, list)
	printWorkloads(p, list.GPUs...)
}

func printRegistrations(p *printer, list api.GPUList) {
	var rows [][]cell
	for i := range list.GPUs {
		if r := list.GPUs[i].Registration; r != nil {
			rows = append(rows, cells(text.Name(&list.GPUs[i]), text.OrDash(r.Name), text.OrDash(r.Pool), text.OrDash(strings.Join(r.Tags, ","))))
		}
	}
	p.section([]string{"GPU", "NAME", "POOL", "TAGS"}, rows, 3, 2, 1, 0)
}

func printWorkloads(p *printer, gpus ...api.GPU) {
	var rows [][]cell
	for i := range gpus {
		for _, w := range gpus[i].Workloads {
			rows = append(rows, cells(text.Place(&gpus[i], w), text.OrDash(text.Share(w)), text.OrDash(text.MiB(w.MemoryBytes)), text.Holder(w.Holder)))
		}
	}
	p.section([]string{"GPU", "USE", "MEMORY", "HELD BY"}, rows, 3)
}
