package cli

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kingpin/v2"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

func declareRegistry(d declarer) {
	cmd := d.command(manage, "register", "Give a GPU a name, a pool and tags. What is left out stays as it is, and what is empty is removed.",
		"register 0 --name RTX_5070_Ti --pool production --tags high-perf,ml", `register 0 --pool ""`)
	id := d.gpuArg(cmd, "Index, UUID or PCI address of the GPU.").Required().String()
	var request api.RegisterRequest
	cmd.Flag("name", "Any text, up to 256 characters.").SetValue(textValue(func(s string) { request.Name = gpu.Some(s) }))
	cmd.Flag("pool", "The one pool that it may be eligible for.").HintAction(d.poolHints()).SetValue(textValue(func(s string) { request.Pool = gpu.Some(s) }))
	cmd.Flag("tags", "Up to 32, with commas between. They replace those it has.").PlaceHolder("A,B").SetValue(textValue(func(s string) { request.Tags = gpu.Some(splitList(s)) }))
	d.asks(cmd, func(e *env, c *api.Client) error {
		var answer api.Registered
		request.GPUID = api.ID(*id)
		if err := c.Post(e.ctx, "register", request, &answer); err != nil {
			return err
		}
		return e.reportRegistered(answer, "Registered")
	})

	cmd = d.command(manage, "unregister", "Remove a GPU's name, pool and tags. The GPU need not be there.", "unregister 0")
	removed := d.gpuArg(cmd, "Index, UUID or PCI address of the GPU.").Required().String()
	d.asks(cmd, func(e *env, c *api.Client) error {
		var answer api.Registered
		if err := c.Delete(e.ctx, "unregister/"+api.Segment(*removed), &answer); err != nil {
			return err
		}
		return e.reportRegistered(answer, "Unregistered")
	})
}

func (e *env) reportRegistered(answer api.Registered, done string) error {
	for _, warning := range answer.Warnings {
		warn(warning)
	}
	return e.report(answer, func(p *printer) {
		p.line(plain, "%s GPU %s.", done, text.Join(", ", text.Name(&answer.GPU), text.ShortModel(answer.Model)))
		printRegistration(p, answer.Registration)
		if r := answer.Registration; r != nil && answer.Policy != nil {
			for _, a := range answer.Policy.Pools {
				if a.Pool == r.Pool && !a.Eligible {
					p.line(yellow, "For now the pool refuses it: %s.", strings.Join(a.Reasons, "; "))
				}
			}
		}
	})
}

// printRegistration does not wrap, so that all comes out as it was given.
func printRegistration(p *printer, r *gpu.Registration) {
	if r == nil {
		return
	}
	for _, f := range [][2]string{{"Name", r.Name}, {"Pool", r.Pool}, {"Tags", strings.Join(r.Tags, ",")}} {
		if f[1] != "" {
			p.write(fieldLabel(f[0]) + safe(f[1]) + "\n")
		}
	}
}

// A textValue is a flag whose being empty differs from its being left out.
type textValue func(string)

var _ kingpin.Value = textValue(nil)

func (textValue) String() string { return "" }

func (v textValue) Set(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("a name, a pool and tags must be UTF-8")
	}
	v(strings.ReplaceAll(text, stdinName, "-"))
	return nil
}

// splitList splits at commas, and drops the spaces around them and what is empty.
func splitList(text string) []string {
	items := []string{}
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
