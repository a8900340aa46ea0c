// Package assess adds up, from what Prometheus has, how a cluster's GPU-hours were spent.
package assess

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/product"
)

// Hours are GPU-hours. The five parts add up to Owned.
type Hours struct {
	Owned      float64 `json:"owned_hours"`
	Used       float64 `json:"used_hours"`
	Idle       float64 `json:"idle_hours"`
	Free       float64 `json:"free_hours"`
	Faulted    float64 `json:"faulted_hours"`
	Unobserved float64 `json:"unobserved_hours"`
	// Unmeasured is the part of Unobserved in which a GPU was held, but does not tell its use.
	Unmeasured float64 `json:"unmeasured_hours"`
}

// Parts returns the five parts, in the order of PartNames.
func (h Hours) Parts() [5]float64 {
	return [...]float64{h.Used, h.Idle, h.Free, h.Faulted, h.Unobserved}
}

// PartNames are short names for the parts.
var PartNames = [...]string{"used", "idle", "free", "faulted", "unobserved"}

func (h *Hours) add(o Hours) {
	h.Owned, h.Used, h.Idle, h.Free = h.Owned+o.Owned, h.Used+o.Used, h.Idle+o.Idle, h.Free+o.Free
	h.Faulted, h.Unobserved, h.Unmeasured = h.Faulted+o.Faulted, h.Unobserved+o.Unobserved, h.Unmeasured+o.Unmeasured
}

// A Row is the sum for a model, an owner or all. An owner's Owned is what it held.
type Row struct {
	Name string `json:"name"`
	GPUs int    `json:"gpus,omitempty"`
	Hours
	EnergyKWh gpu.Value `json:"energy_kwh"`
	// Cost and IdleCost are of the models that have a price, and are absent if none has.
	Cost     gpu.Value `json:"cost"`
	IdleCost gpu.Value `json:"idle_cost"`
}

func accumulate(into *gpu.Value, v gpu.Value) {
	if v.Present() {
		*into = gpu.Some(into.Or(0) + v.Or(0))
	}
}

func (r *Row) add(o *Row) {
	r.Hours.add(o.Hours)
	r.GPUs += o.GPUs
	accumulate(&r.EnergyKWh, o.EnergyKWh)
	accumulate(&r.Cost, o.Cost)
	accumulate(&r.IdleCost, o.IdleCost)
}

// A Report is an assessment.
type Report struct {
	Start       time.Time `json:"start"`
	End         time.Time `json:"end"`
	StepSeconds float64   `json:"step_seconds"`
	Total       Row       `json:"total"`
	// These have the most hours first.
	Models []*Row   `json:"by_model"`
	Owners []*Row   `json:"by_owner"`
	Notes  []string `json:"notes"`
	// Timeline has, for each step, how many GPUs were in each part.
	Timeline []Hours `json:"-"`
}

func sorted(rows map[string]*Row) []*Row {
	all := []*Row{}
	for _, r := range rows {
		all = append(all, r)
	}
	slices.SortFunc(all, func(a, b *Row) int {
		return cmp.Or(cmp.Compare(math.Round(b.Owned*1e6), math.Round(a.Owned*1e6)), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// A Price is what an hour of a model costs. With no Model, it is that of all others.
type Price struct {
	Model   string
	PerHour float64
}

// ParsePrice reads "H100=2.50", or "2.50".
func ParsePrice(text string) (p Price, err error) {
	amount := text
	if i := strings.LastIndex(text, "="); i >= 0 {
		p.Model, amount = strings.TrimSpace(text[:i]), text[i+1:]
	}
	if p.PerHour, err = strconv.ParseFloat(strings.TrimSpace(amount), 64); err != nil || !(p.PerHour >= 0 && p.PerHour < 1e9) {
		return p, fmt.Errorf("--price is a model and its price for an hour, such as H100=2.50, not %.80q", text)
	}
	return p, nil
}

// priceOf returns the index of the price with the longest name that fits, or -1.
func priceOf(prices []Price, model string) int {
	best := -1
	for i, p := range prices {
		if (p.Model == "" || product.Is(model, p.Model)) && (best < 0 || len(p.Model) >= len(prices[best].Model)) {
			best = i
		}
	}
	return best
}

func (r *Row) price(prices []Price, model string) {
	if i := priceOf(prices, model); i >= 0 {
		r.Cost, r.IdleCost = gpu.Some(r.Owned*prices[i].PerHour), gpu.Some(r.Idle*prices[i].PerHour)
	}
}
