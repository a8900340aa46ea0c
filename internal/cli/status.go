package cli

import (
	"github.com/alecthomas/kingpin/v2"

	"github.com/gputl/gputl/internal/api"
)

func statusCommand(app *kingpin.Application) (*kingpin.CmdClause, func(*env) error) {
	cmd := app.Command("status", "Show what each GPU is doing, or all about one.")
	id := cmd.Arg("id", "Index, UUID or PCI address of a GPU.").String()
	return cmd, func(e *env) error {
		client, err := e.client()
		if err != nil {
			return err
		}
		list, err := client.GPUs(e.ctx)
		if err != nil {
			return err
		}
		if *id == "" {
			return e.report(list, func(p *printer) { printOverview(p, list) })
		}
		g, err := client.GPU(e.ctx, *id)
		if err != nil {
			return err
		}
		return e.report(g, func(p *printer) {
			printDriver(p, list.Driver)
			printDetail(p, &g)
		})
	}
}

// printDriver says where the readings come from, above all if that is not live hardware.
func printDriver(p *printer, d api.Driver) {
	switch {
	case d.Source == "sim":
		p.line(yellow, "These GPUs are simulated.")
	case d.Saved:
		p.line(yellow, "These readings are from a saved report.")
	}
	if d.Error != nil {
		p.line(red, "The driver cannot be used (%s): %s", d.Error.Reason, d.Error.Message)
	} else if versions := join(", ", labelled("Driver", d.Version), labelled("CUDA", d.CUDAVersion)); versions != "" {
		p.line(plain, "%s", versions)
	}
	p.blank()
}

func statusCell(g *api.GPU) cell {
	if g.Up {
		return cell{string(g.Status), green}
	}
	return cell{string(g.Status), red}
}

func printOverview(p *printer, list api.GPUList) {
	printDriver(p, list.Driver)
	if len(list.GPUs) == 0 {
		p.line(plain, "No GPU is known.")
		return
	}
	var rows [][]cell
	for i := range list.GPUs {
		g := &list.GPUs[i]
		r := g.Readings
		use := percent(r.Get("utilization_ratio"))
		if r.Get("mig_enabled").Or(0) != 0 {
			use = "MIG"
		}
		row := cells(name(g), orDash(shortModel(g.Model)), "", orDash(use), orDash(memory(r, "memory_")),
			orDash(show("%.0f°C", 1, r.Get("temperature_celsius"))), orDash(power(r)), orDash(show("%.0f", 1, r.Get("processes"))))
		row[2] = statusCell(g)
		rows = append(rows, row)
	}
	p.table([]string{"GPU", "MODEL", "STATUS", "USE", "MEMORY", "TEMP", "POWER", "PROCS"}, 1, rows)

	for i := range list.GPUs {
		if g := &list.GPUs[i]; !g.Up && list.Driver.Error == nil {
			p.blank()
			p.wrap("GPU "+name(g)+": ", cell{g.StatusDetail, red})
		}
	}
}
