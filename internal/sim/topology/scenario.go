package topology

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/gputl/gputl/collector/gpu"
)

// A Scenario is what happens on a simulated cluster.
type Scenario struct {
	// Workloads is made up from a seed. It has usual shares unless it, or any job, is given.
	Workloads *Workloads `yaml:"workloads"`
	Jobs      []Job      `yaml:"jobs"`
	Faults    []Fault    `yaml:"faults"`
	// FaultsPerGPUDay is the rate of those that come from the seed.
	FaultsPerGPUDay float64 `yaml:"faultsPerGPUDay"`
}

// scenarioKeys are those of all its levels, from which a misspelt one gets a hint.
var scenarioKeys = strings.Fields("workloads jobs faults faultsPerGPUDay busy idle pending kind length at for node gpu gpus name namespace user account utilization")

// Workloads says which shares of the GPUs are held, and how many pods wait.
type Workloads struct {
	Busy, Idle float64
	Pending    int
	// Kind is pod or slurm. With neither, some nodes have each.
	Kind   gpu.WorkloadKind
	Length Duration
}

// A Span is a time from the start of the simulation. With no For, it lasts.
type Span struct{ At, For Duration }

// Holds reports whether a time is in the span.
func (s Span) Holds(elapsed time.Duration) bool {
	return elapsed >= time.Duration(s.At) && (s.For == 0 || elapsed < time.Duration(s.At+s.For))
}

// A Job is a scripted workload: a pod if it has a namespace, and else a Slurm job.
type Job struct {
	Span                           `yaml:",inline"`
	Node                           string
	GPUs                           []int
	Name, Namespace, User, Account string
	Utilization                    Range
}

// A Fault is a scripted one. Its Kind is one of the simulator's, or "down" for the node's exporter.
type Fault struct {
	Span `yaml:",inline"`
	Node string
	GPU  int
	Kind string
}

// A Range is a least and a most utilisation, from 0 to 1.
type Range struct{ Low, High float64 }

// ParseRange reads percentages: "10-30", or "50".
func ParseRange(text string) (Range, error) {
	low, high, isPair := strings.Cut(text, "-")
	if !isPair {
		high = low
	}
	a, errA := strconv.ParseFloat(strings.TrimSpace(low), 64)
	b, errB := strconv.ParseFloat(strings.TrimSpace(high), 64)
	if errA != nil || errB != nil || !(a >= 0 && a <= b && b <= 100) {
		return Range{}, fmt.Errorf("a utilisation is percentages such as 10-30 or 50, not %.40q", text)
	}
	return Range{a / 100, b / 100}, nil
}

// UnmarshalYAML reads what ParseRange does.
func (r *Range) UnmarshalYAML(unmarshal func(any) error) error {
	return readScalar(unmarshal, r, ParseRange)
}

// A Duration is written as for Prometheus.
type Duration time.Duration

// UnmarshalYAML reads such as "20s" or "1d".
func (d *Duration) UnmarshalYAML(unmarshal func(any) error) error {
	return readScalar(unmarshal, d, func(text string) (Duration, error) {
		length, err := model.ParseDuration(text)
		if err != nil {
			return 0, fmt.Errorf("a time is such as 20s, 15m or 1h30m, not %.40q", text)
		}
		return Duration(length), nil
	})
}

var lineOfError = regexp.MustCompile(`line \d+: `)

func readScalar[T any](unmarshal func(any) error, into *T, parse func(string) (T, error)) (err error) {
	var text string
	if err = unmarshal(&text); err != nil {
		return err
	}
	if *into, err = parse(text); err != nil {
		// The library tells the line only in an error of its own.
		return fmt.Errorf("%s%w", lineOfError.FindString(fmt.Sprint(unmarshal(new([]string)))), err)
	}
	return nil
}

func (s *Scenario) validate() error {
	if s.Workloads == nil {
		if s.Workloads = (&Workloads{}); len(s.Jobs) == 0 {
			s.Workloads = &Workloads{Busy: 0.65, Idle: 0.15, Pending: 3}
		}
	}
	w := s.Workloads
	if w.Length == 0 {
		w.Length = Duration(2 * time.Hour)
	}
	switch {
	case !(w.Busy >= 0 && w.Idle >= 0 && w.Busy+w.Idle <= 1+1e-9):
		return errors.New("simulation.workloads: busy and idle are shares that add up to 1 at most")
	case w.Pending < 0 || w.Pending > maxNodes:
		return fmt.Errorf("simulation.workloads: pending must be from 0 to %d", maxNodes)
	case w.Kind != "" && w.Kind != gpu.WorkloadPod && w.Kind != gpu.WorkloadSlurm:
		return errors.New("simulation.workloads: kind is pod or slurm")
	case !(s.FaultsPerGPUDay >= 0 && s.FaultsPerGPUDay <= 48):
		return errors.New("simulation.faultsPerGPUDay must be from 0 to 48")
	}
	return nil
}
