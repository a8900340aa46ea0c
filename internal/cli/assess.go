package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/gputl/gputl/internal/fleet/assess"
	"github.com/gputl/gputl/internal/fleet/promquery"
	"github.com/gputl/gputl/internal/render/text"
)

func declareAssess(d declarer) {
	cmd := d.command(cluster, "assess", "Add up how the cluster's GPU-hours were spent, by model and by owner. It also takes -o csv and -o html.",
		"assess --prometheus prometheus:9090 --range 7d --price H100=2.50", "assess --prometheus prometheus:9090 --by user -o html > gpus.html")
	var r assess.Request
	length, step := durationFlag{name: "range"}, durationFlag{name: "step"}
	cmd.Flag("range", "How far back to look.").Default("7d").SetValue(&length)
	end := cmd.Flag("end", "From when, such as 2026-07-01 or 2026-07-01T12:00:00Z. By default it is now.").PlaceHolder("TIME").String()
	prices := cmd.Flag("price", "What an hour of a model costs, or with no model of all others. It can be repeated.").PlaceHolder("MODEL=PRICE").Strings()
	cmd.Flag("by", "Who an owner is: namespace, account, user, job, or team for the first of those that is known.").Default("team").EnumVar(&r.By, assess.OwnerKinds()...)
	idleBelow := cmd.Flag("idle-below", "Utilisation, in percent, under which a GPU is not in use.").Default("5").Float64()
	cmd.Flag("step", "Time between two samples. By default there are 2,500, and down to 336 on a large cluster.").PlaceHolder("TIME").SetValue(&step)
	d.queries(cmd, "5m", func(e *env, c *promquery.Client) (err error) {
		if r.End, err = parseEnd(*end); err != nil {
			return exit{2, err}
		}
		if r.Start, r.Step, r.IdleBelow = r.End.Add(-length.Duration), step.Duration, *idleBelow/100; length.Duration <= 0 || !(r.IdleBelow > 0 && r.IdleBelow <= 1) {
			return exit{2, errors.New("--range must be above 0, and --idle-below above 0 and up to 100")}
		}
		for _, text := range *prices {
			price, err := assess.ParsePrice(text)
			if err != nil {
				return exit{2, err}
			}
			r.Prices = append(r.Prices, price)
		}
		report, err := assess.Run(e.ctx, c, r)
		switch {
		case err != nil:
			return err
		case e.format == "html":
			return report.WriteHTML(e.out.w)
		case e.format == "csv":
			for _, note := range report.Notes {
				warn(note)
			}
			return report.WriteCSV(e.out.w)
		}
		return e.report(report, func(p *printer) { printAssessment(p, report) })
	})
}

// A durationFlag takes what Prometheus does, which includes days.
type durationFlag struct {
	name string
	time.Duration
}

func (f *durationFlag) Set(text string) error {
	d, err := model.ParseDuration(text)
	if err != nil {
		return fmt.Errorf("--%s is a time such as 7d, 90m or 1h30m, not %.40q", f.name, text)
	}
	f.Duration = time.Duration(d)
	return nil
}

func parseEnd(text string) (time.Time, error) {
	if text == "" {
		return time.Now().Truncate(time.Second), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil && t.Unix() > 0 {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("--end is a date such as 2026-07-01, or a time such as 2026-07-01T12:00:00Z, not %.40q", text)
}

func printAssessment(p *printer, r *assess.Report) {
	t := &r.Total
	p.line(bold, "%s GPU-hours on %d GPUs, from %s to %s", assess.Number(t.Owned), t.GPUs, text.When(r.Start), text.When(r.End))
	var shares []string
	for i, hours := range t.Parts() {
		shares = append(shares, fmt.Sprintf("%.1f%% %s", 100*hours/max(t.Owned, 1e-9), assess.PartNames[i]))
	}
	p.line(plain, "%s", strings.Replace(strings.Join(shares, ", "), " idle", " held but idle", 1))
	if t.Cost.Present() {
		p.line(plain, "They cost %s, and the idle ones %s.", assess.Amount(t.Cost), assess.Amount(t.IdleCost))
	}

	var models, owners [][]cell
	for _, m := range append(r.Models[:len(r.Models):len(r.Models)], t) {
		row := cells(text.ShortModel(m.Name), assess.Number(m.Owned))
		for _, hours := range m.Parts() {
			row = append(row, cell{text: assess.Number(hours)})
		}
		models = append(models, append(row, cells(assess.Amount(m.EnergyKWh), assess.Amount(m.Cost))...))
	}
	p.section([]string{"MODEL", "OWNED", "USED", "IDLE", "FREE", "FAULT", "UNSEEN", "KWH", "COST"}, models, 0)
	const maxOwners = 20
	for _, o := range r.Owners[:min(len(r.Owners), maxOwners)] {
		owners = append(owners, cells(o.Name, assess.Number(o.Owned), assess.Number(o.Used), assess.Number(o.Idle), assess.Number(o.Unobserved),
			assess.Amount(o.EnergyKWh), assess.Amount(o.Cost), assess.Amount(o.IdleCost)))
	}
	p.section([]string{"OWNER", "HELD", "USED", "IDLE", "UNSEEN", "KWH", "COST", "IDLE COST"}, owners, 0)
	if more := len(r.Owners) - maxOwners; more > 0 {
		p.line(dim, "There are %d more owners, which -o csv has.", more)
	}
	for i, note := range r.Notes {
		if i == 0 {
			p.blank()
		}
		p.line(yellow, "%s", note)
	}
}
