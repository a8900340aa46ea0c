package cli

import (
	"errors"
	"strings"

	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/internal/api"
)

func declareSim(d declarer) {
	parent := d.command(other, "sim", "Break and mend the GPUs of gputld --source=sim.",
		"sim fault 3 xid:79", "sim heal 3")

	cmd := subcommand(parent, "fault", "Break a simulated GPU. With no arguments, list the kinds of fault.", "sim fault", "sim fault 3 overheat")
	broken := d.gpuArg(cmd, "Index, UUID or PCI address of the GPU.").String()
	kind := cmd.Arg("kind", "Such as lost, hang, xid:79 or overheat.").HintAction(faultNames).String()
	d.does(cmd, func(e *env) error {
		if *broken == "" {
			return listFaults(e)
		}
		if *kind == "" {
			return exit{2, errors.New("name a GPU and a kind, as in: gputl sim fault 0 xid:79")}
		}
		c, err := e.client()
		if err != nil {
			return err
		}
		return e.change(c, "sim/fault", *broken, api.FaultRequest{Kind: *kind},
			"Raised. There is no finding yet: some faults are harmless, and some must last for minutes.", "Raised.")
	})

	cmd = subcommand(parent, "heal", "End a simulated GPU's faults, and reset it.", "sim heal 3")
	healed := d.gpuArg(cmd, "Index, UUID or PCI address of the GPU.").Required().String()
	d.asks(cmd, func(e *env, c *api.Client) error {
		return e.change(c, "sim/heal", *healed, nil, "Healed.", "Healed, but this stands until it is disproved, or until gputl clear:")
	})
}

func listFaults(e *env) error {
	kinds := map[string]string{}
	var rows [][]cell
	for _, k := range sim.Faults() {
		kinds[k.Name], rows = k.Description, append(rows, cells(k.Name, k.Description))
	}
	return e.report(kinds, func(p *printer) { p.table([]string{"KIND", "WHAT HAPPENS"}, rows, 1) })
}

func faultNames() (names []string) {
	for _, k := range sim.Faults() {
		names = append(names, strings.TrimSuffix(k.Name, "N"))
	}
	return names
}
