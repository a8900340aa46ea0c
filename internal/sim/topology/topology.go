// Package topology reads the file that describes a simulated cluster. It takes
// the values of fake-gpu-operator's chart as they are, and has a section of its own.
package topology

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v2"

	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/internal/base/product"
	"github.com/gputl/gputl/internal/base/suggest"
	"github.com/gputl/gputl/internal/base/textfile"
)

// A File is a whole one.
type File struct {
	// Pools are in the order of their names.
	Pools []Pool
	// PoolLabel is the label by which a Kubernetes node joins a pool.
	PoolLabel string
	Scenario  Scenario
}

// A Pool is a number of like nodes.
type Pool struct {
	Name    string `yaml:"-"`
	Count   int    `yaml:"gpuCount"`
	Product string `yaml:"gpuProduct"`
	// MemoryMiB is the product's own if it is 0.
	MemoryMiB float64 `yaml:"gpuMemory"`
	Nodes     *int    `yaml:"nodes"`
	MIG       bool    `yaml:"mig"`
}

const maxNodes = 100_000

// Read reads a file. Its errors name it.
func Read(path string) (*File, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	f, err := parse(text)
	if err != nil {
		message := unknownField.ReplaceAllStringFunc(goTypes.ReplaceAllString(err.Error(), ""), func(found string) string {
			key := unknownField.FindStringSubmatch(found)[1]
			return "there is no key " + key + suggest.Hint(key, scenarioKeys)
		})
		return nil, fmt.Errorf("%s: %s", path, strings.Join(strings.Fields(message), " "))
	}
	return f, nil
}

var (
	goTypes      = regexp.MustCompile(`yaml: (unmarshal errors:)?| (in type|into) \S*topology\.\w+`)
	unknownField = regexp.MustCompile(`field (\S+) not found`)
)

// others takes the keys that are fake-gpu-operator's own business.
type others = map[string]any

type section struct {
	NodePools map[string]struct {
		Pool   `yaml:",inline"`
		Others others `yaml:",inline"`
	} `yaml:"nodePools"`
	PoolLabel string `yaml:"nodePoolLabelKey"`
	Others    others `yaml:",inline"`
}

func parse(text string) (*File, error) {
	var shape struct {
		Topology struct {
			NodePools any `yaml:"nodePools"`
		}
	}
	if err := yaml.Unmarshal([]byte(text), &shape); err != nil {
		return nil, err
	}
	if _, isList := shape.Topology.NodePools.([]any); isList {
		return nil, errors.New("topology.nodePools is a list, but must be a map by each pool's name, as in nodePools: {default: {gpuCount: 8, gpuProduct: NVIDIA-H100-80GB-HBM3}}")
	}
	var file struct {
		Topology section
		// Cluster takes the place of Topology, as it does in the chart.
		Cluster    *section
		Simulation Scenario
		Others     others `yaml:",inline"`
	}
	if err := yaml.UnmarshalStrict([]byte(text), &file); err != nil {
		return nil, err
	}
	key := "topology"
	if file.Cluster != nil && len(file.Cluster.NodePools) > 0 {
		key, file.Topology = "cluster", *file.Cluster
	}
	f := &File{PoolLabel: cmp.Or(file.Topology.PoolLabel, "run.ai/simulated-gpu-node-pool"), Scenario: file.Simulation}
	for _, name := range slices.Sorted(maps.Keys(file.Topology.NodePools)) {
		entry := file.Topology.NodePools[name]
		entry.Name, entry.Nodes = name, cmp.Or(entry.Nodes, new(1))
		if err := cmp.Or(misspelt(entry.Others, "gpuCount", "gpuProduct", "gpuMemory", "nodes", "mig"), entry.fill(entry.Others["gpu"]), entry.validate()); err != nil {
			return nil, fmt.Errorf("%s.nodePools.%s: %w", key, name, err)
		}
		f.Pools = append(f.Pools, entry.Pool)
	}
	if err := cmp.Or(misspelt(file.Others, "topology", "simulation"), misspelt(file.Topology.Others, "nodePools")); err != nil {
		return nil, err
	}
	if len(f.Pools) == 0 {
		return nil, errors.New("topology.nodePools has no pool")
	}
	return f, f.Scenario.validate()
}

func misspelt(keys others, known ...string) error {
	for key := range keys {
		for _, meant := range known {
			if suggest.IsSlip(key, meant) {
				return fmt.Errorf("there is no key %s; did you mean %s?", key, meant)
			}
		}
	}
	return nil
}

var poolName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)

func (p *Pool) validate() error {
	switch {
	case !poolName.MatchString(p.Name):
		return errors.New("a pool's name is up to 63 letters, digits, -, _ and dots")
	case p.Count < 1 || p.Count > 128:
		return errors.New("gpuCount must be from 1 to 128")
	case !product.IsName(p.Product):
		return errors.New("gpuProduct is missing; it is a name such as NVIDIA-H100-80GB-HBM3")
	case *p.Nodes < 0 || *p.Nodes > maxNodes:
		return fmt.Errorf("nodes must be from 0 to %d", maxNodes)
	}
	_, err := sim.NewSource(sim.WithGPUs(p.GPUs()[0]))
	return err
}

// GPUs returns those of one node. A product that the simulator lacks is one that it has, under that name.
func (p *Pool) GPUs() []sim.GPU {
	g := sim.GPU{Model: "L40S", Name: p.Product, MemoryBytes: p.MemoryMiB * (1 << 20), MIG: p.MIG}
	if !strings.Contains(g.Name, " ") { // It is spelt as in a node's label.
		g.Name = strings.ReplaceAll(g.Name, "-", " ")
	}
	for _, model := range sim.Models() {
		if product.Is(p.Product, model) {
			g.Model = model
		}
	}
	if strings.EqualFold(p.Product, g.Model) || product.Same(p.Product, sim.NameOf(g.Model)) {
		g.Name = ""
	}
	return slices.Repeat([]sim.GPU{g}, p.Count)
}

// Pool returns the pool with a name. With "", that is the one called "default", or else the first.
func (f *File) Pool(name string) (*Pool, error) {
	var names []string
	for i := range f.Pools {
		if p := &f.Pools[i]; p.Name == cmp.Or(name, "default") {
			return p, nil
		}
		names = append(names, f.Pools[i].Name)
	}
	if name == "" {
		return &f.Pools[0], nil
	}
	return nil, fmt.Errorf("there is no pool %q%s", name, suggest.Hint(name, names))
}
