package cli

import (
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

func declareRegister(d declarer) {
	cmd := d.command(manage, "register", "Give a GPU a name, a pool and tags. "+
		"A flag that is left out keeps its stored value, and an empty flag removes the value.",
		"register 0 --name RTX_5070_Ti --pool production --tags high-perf,ml",
		`register 0 --pool ""`)
	id := d.gpuArg(cmd, "The GPU to register: "+gpuIDForms+".").Required().String()

	var request api.RegisterRequest
	setName := textValue(func(name string) { request.Name = gpu.Some(name) })
	setPool := textValue(func(pool string) { request.Pool = gpu.Some(pool) })
	setTags := textValue(func(tags string) { request.Tags = gpu.Some(splitList(tags)) })
	cmd.Flag("name", "A name for the GPU: any text of up to 256 characters.").SetValue(setName)
	cmd.Flag("pool", "Make the GPU eligible for no pool but this one. The pool's own conditions still apply.").
		HintAction(d.poolHints()).SetValue(setPool)
	cmd.Flag("tags", "Up to 32 tags, separated by commas. They replace the tags that the GPU has.").
		PlaceHolder("A,B").SetValue(setTags)

	d.asks(cmd, func(e *env, client *api.Client) error {
		request.GPUID = api.ID(*id)
		var answer api.Registered
		if err := client.Post(e.ctx, "register", request, &answer); err != nil {
			return err
		}
		return e.reportRegistered(answer, "Registered")
	})
}

func declareUnregister(d declarer) {
	cmd := d.command(manage, "unregister", "Remove a GPU's name, pool and tags. The GPU need not be present.",
		"unregister 0")
	id := d.gpuArg(cmd, "The GPU to unregister: "+gpuIDForms+".").Required().String()
	d.asks(cmd, func(e *env, client *api.Client) error {
		var answer api.Registered
		if err := client.Delete(e.ctx, "unregister/"+api.Segment(*id), &answer); err != nil {
			return err
		}
		return e.reportRegistered(answer, "Unregistered")
	})
}

func (e *env) reportRegistered(answer api.Registered, verb string) error {
	for _, warning := range answer.Warnings {
		warn(warning)
	}
	return e.report(answer, func(p *printer) {
		p.line(plain, "%s GPU %s.", verb, commaList(text.Name(&answer.GPU), text.ShortModel(answer.Model)))
		printRegistration(p, answer.Registration)
		printRefusalByOwnPool(p, &answer.GPU)
	})
}

// printRefusalByOwnPool warns if the pool that a GPU is registered for does not admit it.
func printRefusalByOwnPool(p *printer, g *api.GPU) {
	if g.Registration == nil || g.Policy == nil {
		return
	}
	for _, admission := range g.Policy.Pools {
		if admission.Pool == g.Registration.Pool && !admission.Eligible {
			p.line(yellow, "For now the pool refuses the GPU: %s.", strings.Join(admission.Reasons, "; "))
		}
	}
}

// printRegistration prints a GPU's name, pool and tags. It does not wrap them, so that they keep their spaces.
func printRegistration(p *printer, registration *gpu.Registration) {
	if registration == nil {
		return
	}
	fields := []detailField{
		{label: "Name", value: registration.Name},
		{label: "Pool", value: registration.Pool},
		{label: "Tags", value: strings.Join(registration.Tags, ",")},
	}
	for _, field := range fields {
		if field.value != "" {
			p.write(fieldLabel(field.label) + safe(field.value) + "\n")
		}
	}
}
