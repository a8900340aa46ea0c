package cli

import (
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

func declareRepairs(d declarer) {
	cmd := d.command(mend, "clear", "After a repair: end a GPU's findings, and show what still stands.",
		"clear 3", "clear node")
	cleared := d.gpuArg(cmd, `Index, UUID or PCI address of a GPU, or "node" for findings that have none.`).Required().String()
	d.asks(cmd, func(e *env, c *api.Client) error {
		return e.change(c, "clear", *cleared, nil, "Cleared. Nothing still stands.", "Cleared, but this still stands:")
	})

	cmd = d.command(mend, "forget", "Stop missing a GPU that was removed on purpose.",
		"forget 0000:9b:00.0")
	forgotten := d.gpuArg(cmd, "UUID or PCI address of the GPU.").Required().String()
	d.asks(cmd, func(e *env, c *api.Client) error {
		var list api.GPUList
		if err := c.Post(e.ctx, "forget/"+api.Segment(*forgotten), nil, &list); err != nil {
			return err
		}
		return e.report(list, func(p *printer) { p.line(plain, "Forgotten. %s", text.Summary(list)) })
	})
}

// change posts to a route about one GPU, and shows that GPU's findings afterwards.
func (e *env) change(c *api.Client, route, id string, body any, withNone, withSome string) error {
	var list api.GPUList
	if err := c.Post(e.ctx, route+"/"+api.Segment(id), body, &list); err != nil {
		return err
	}
	return e.report(list, func(p *printer) {
		about := api.GPUList{Driver: list.Driver}
		if id == health.NodeID || list.Driver.Error != nil || route != "clear" {
			about.Node = list.Node
		}
		count := len(about.Node.Findings)
		if g := list.Find(id); g != nil {
			about.GPUs, count = []api.GPU{*g}, count+len(g.Health.Findings)
		}
		if count == 0 {
			p.line(plain, "%s", withNone)
			if list.Node.State != health.Healthy {
				p.line(plain, "%s", text.Summary(list))
			}
			return
		}
		p.line(plain, "%s", withSome)
		advisor{p, &list.Driver}.printAll(about)
	})
}
