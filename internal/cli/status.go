package cli

import "github.com/gputl/gputl/internal/api"

func declareStatus(d declarer) {
	cmd := d.Command("status", "Show what each GPU is doing and how it is, or all about one.")
	id := cmd.Arg("id", "Index, UUID or PCI address of a GPU.").String()
	d.asks(cmd, func(e *env, c *api.Client) error {
		list, err := c.GPUs(e.ctx)
		if err != nil {
			return err
		}
		if *id == "" {
			return e.report(list, func(p *printer) { printOverview(p, list) })
		}
		var g api.GPU
		if err := c.Get(e.ctx, "gpus/"+api.Segment(*id), &g); err != nil {
			return err
		}
		return e.report(g, func(p *printer) {
			printWarnings(p, list)
			printDetail(p, &g, &list.Driver)
		})
	})
}

// printWarnings warns if what follows is not from live hardware, or may be incomplete.
func printWarnings(p *printer, list api.GPUList) {
	if list.StoreError != "" {
		p.line(yellow, "Findings are not being stored, so those from before a restart may be missing: %s", list.StoreError)
	}
	d := list.Driver
	switch {
	case d.Source == "sim":
		p.line(yellow, "These GPUs are simulated.")
	case d.Saved:
		p.line(yellow, "These readings are from a saved report.")
	}
	if d.Paused {
		p.line(yellow, "gputld is paused, so verdicts are those from before. gputl resume ends that.")
	}
}

func printOverview(p *printer, list api.GPUList) {
	printWarnings(p, list)
	p.line(stateStyles[list.Node.State], "%s", summary(list))
	if versions := join(", ", labelled("Driver", list.Driver.Version), labelled("CUDA", list.Driver.CUDAVersion)); versions != "" {
		p.line(plain, "%s", versions)
	}
	var rows [][]cell
	for _, g := range worstFirst(list) {
		r := g.Readings
		use := percent(r.Get("utilization_ratio"))
		if r.Get("mig_enabled").Or(0) != 0 {
			use = "MIG"
		}
		row := cells(name(g), orDash(shortModel(g.Model)), "", orDash(use), orDash(memory(r, "memory_")),
			orDash(show("%.0f°C", 1, r.Get("temperature_celsius"))), orDash(power(r)), orDash(show("%.0f", 1, r.Get("processes"))))
		row[2] = stateCell(g.Health.State)
		rows = append(rows, row)
	}
	if len(rows) > 0 {
		p.blank()
		p.table([]string{"GPU", "MODEL", "HEALTH", "USE", "MEMORY", "TEMP", "POWER", "PROCS"}, rows, 1)
	}
	advisor{p, &list.Driver}.printAll(list)
}
