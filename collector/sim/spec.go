package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gputl/gputl/internal/base/product"
)

// GPU describes one simulated GPU.
type GPU struct {
	// Model is one of H100, H200, B200, A100, L40S, T4 and RTX5070Ti.
	Model string
	// MIG cuts the GPU into seven slices.
	MIG  bool
	Load Load
	// PowerLimitWatts, if not 0, replaces the model's own limit.
	PowerLimitWatts float64
	// Name and MemoryBytes, if set, replace the model's own, so that it can stand in for another product.
	Name        string
	MemoryBytes float64
}

// Load is the kind of work that a GPU is given.
type Load string

// The kinds of load.
const (
	// Mixed changes between the other three every ten minutes.
	Mixed Load = ""
	Idle  Load = "idle"
	// Busy is one long training job, which all busy GPUs share.
	Busy Load = "busy"
	// Bursty is a server that holds its memory, and works in spells of seconds.
	Bursty Load = "bursty"
)

// ParseGPUs reads a list such as "H100:4,A100+mig:2,T4+idle". Each item is a
// model, then any of +mig, +idle, +busy and +bursty, then a count if it is not 1.
func ParseGPUs(list string) (gpus []GPU, err error) {
	for item := range strings.SplitSeq(list, ",") {
		kind, number, counted := strings.Cut(strings.TrimSpace(item), ":")
		count := 1
		if counted {
			if n, options, late := strings.Cut(number, "+"); late {
				return nil, fmt.Errorf("%q: the count comes last, as in %q", item, kind+"+"+options+":"+n)
			}
			if count, err = strconv.Atoi(strings.TrimSpace(number)); err != nil || count < 1 || count > maxGPUs {
				return nil, fmt.Errorf("%q: the count must be from 1 to %d", item, maxGPUs)
			}
		}
		words := strings.Split(kind, "+")
		g := GPU{Model: strings.TrimSpace(words[0])}
		for _, word := range words[1:] {
			if word = strings.ToLower(strings.TrimSpace(word)); word == "mig" {
				g.MIG = true
			} else {
				g.Load = Load(word)
			}
		}
		if _, err := g.model(); err != nil {
			return nil, err
		}
		gpus = append(gpus, slices.Repeat([]GPU{g}, count)...)
	}
	return gpus, nil
}

// Models lists what [GPU.Model] can be.
func Models() (keys []string) {
	for _, m := range models {
		keys = append(keys, m.key)
	}
	return keys
}

// NameOf returns the driver's name for one of [Models], or "".
func NameOf(model string) string {
	if m, err := (GPU{Model: model}).model(); err == nil {
		return m.name
	}
	return ""
}

// model checks the description, and returns its model.
func (g GPU) model() (*model, error) {
	i := slices.IndexFunc(models, func(m model) bool { return strings.EqualFold(m.key, g.Model) })
	if i < 0 {
		return nil, fmt.Errorf("cannot simulate a %q; the models are %s", g.Model, strings.Join(Models(), ", "))
	}
	switch m, mebibytes := &models[i], math.Floor(g.MemoryBytes/(1<<20)); {
	case g.MIG && m.slice.profile == "":
		return nil, fmt.Errorf("the %s has no MIG", m.key)
	case !slices.Contains([]Load{Mixed, Idle, Busy, Bursty}, g.Load):
		return nil, fmt.Errorf("%q is not mig, idle, busy or bursty", g.Load)
	case g.PowerLimitWatts != 0 && !(g.PowerLimitWatts >= m.minWatts && g.PowerLimitWatts <= m.maxWatts):
		return nil, fmt.Errorf("the power limit of the %s is from %g to %g W, not %g", m.key, m.minWatts, m.maxWatts, g.PowerLimitWatts)
	case g.MemoryBytes != 0 && !(mebibytes >= 1024 && mebibytes <= 1<<22):
		return nil, fmt.Errorf("a GPU has from 1,024 to 4,194,304 MiB of memory, not %g", mebibytes)
	case g.Name != "" || g.MemoryBytes != 0:
		own := *m
		own.name, own.memory = cmp.Or(g.Name, m.name), cmp.Or(mebibytes, m.memory)
		own.reserved, own.slice.memory = min(m.reserved, math.Floor(own.memory/20)), math.Floor(m.slice.memory*own.memory/m.memory)
		if !product.Is(own.name, m.key) {
			own.architecture = ""
		}
		return &own, nil
	default:
		return m, nil
	}
}
