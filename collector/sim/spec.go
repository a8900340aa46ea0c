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
	// MIG divides the GPU into seven MIG instances.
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
func ParseGPUs(list string) ([]GPU, error) {
	var gpus []GPU
	for item := range strings.SplitSeq(list, ",") {
		kind, count, err := cutCount(item)
		if err != nil {
			return nil, err
		}
		g := parseKind(kind)
		if _, err := g.model(); err != nil {
			return nil, err
		}
		gpus = append(gpus, slices.Repeat([]GPU{g}, count)...)
	}
	return gpus, nil
}

// cutCount splits an item such as "A100+mig:2" into the kind of GPU and the count, which is 1 if it is left out.
func cutCount(item string) (kind string, count int, err error) {
	kind, countText, hasCount := strings.Cut(strings.TrimSpace(item), ":")
	if !hasCount {
		return kind, 1, nil
	}
	if number, options, misplaced := strings.Cut(countText, "+"); misplaced {
		return "", 0, fmt.Errorf("%q: the count comes last, as in %q", item, kind+"+"+options+":"+number)
	}
	count, err = strconv.Atoi(strings.TrimSpace(countText))
	if err != nil || count < 1 || count > maxGPUs {
		return "", 0, fmt.Errorf("%q: the count must be from 1 to %d", item, maxGPUs)
	}
	return kind, count, nil
}

// parseKind reads a model and its options, such as "A100+mig+idle". It does not check them.
func parseKind(kind string) GPU {
	words := strings.Split(kind, "+")
	g := GPU{Model: strings.TrimSpace(words[0])}
	for _, word := range words[1:] {
		option := strings.ToLower(strings.TrimSpace(word))
		if option == "mig" {
			g.MIG = true
		} else {
			g.Load = Load(option)
		}
	}
	return g
}

// Models lists what [GPU.Model] can be.
func Models() []string {
	var keys []string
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
	m := &models[i]
	if g.MIG && !m.hasMIG() {
		return nil, fmt.Errorf("the %s has no MIG", m.key)
	}
	if !slices.Contains([]Load{Mixed, Idle, Busy, Bursty}, g.Load) {
		return nil, fmt.Errorf("%q is not mig, idle, busy or bursty", g.Load)
	}
	if g.PowerLimitWatts != 0 {
		if err := m.checkPowerLimit(g.PowerLimitWatts); err != nil {
			return nil, err
		}
	}
	memoryMiB := math.Floor(g.MemoryBytes / (1 << 20))
	memoryInRange := memoryMiB >= 1024 && memoryMiB <= 1<<22
	if g.MemoryBytes != 0 && !memoryInRange {
		return nil, fmt.Errorf("a GPU has from 1,024 to 4,194,304 MiB of memory, not %g", memoryMiB)
	}
	if g.Name == "" && g.MemoryBytes == 0 {
		return m, nil
	}
	return m.standIn(cmp.Or(g.Name, m.name), cmp.Or(memoryMiB, m.memoryMiB)), nil
}

func (m *model) hasMIG() bool { return m.mig.name != "" }

func (m *model) checkPowerLimit(watts float64) error {
	if watts >= m.minWatts && watts <= m.maxWatts {
		return nil
	}
	return fmt.Errorf("the power limit of the %s is from %g to %g W, not %g", m.key, m.minWatts, m.maxWatts, watts)
}

// standIn returns a copy of a model with the name and the memory of another product.
func (m *model) standIn(name string, memoryMiB float64) *model {
	other := *m
	other.name = name
	other.memoryMiB = memoryMiB
	other.reservedMiB = min(m.reservedMiB, math.Floor(memoryMiB/20))
	other.mig.memoryMiB = math.Floor(m.mig.memoryMiB * memoryMiB / m.memoryMiB)
	if !product.Is(name, m.key) {
		other.architecture = ""
	}
	return &other
}
