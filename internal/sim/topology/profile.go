package topology

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v2"

	"github.com/gputl/gputl/internal/base/suggest"
)

// profiles are those that fake-gpu-operator has built in.
var profiles = map[string]Pool{
	"a100":  {Count: 8, Product: "NVIDIA A100-SXM4-40GB", MemoryMiB: 40 << 10},
	"b200":  {Count: 8, Product: "NVIDIA B200", MemoryMiB: 192 << 10},
	"gb200": {Count: 8, Product: "NVIDIA GB200 NVL", MemoryMiB: 192 << 10},
	"gb300": {Count: 8, Product: "NVIDIA GB300 NVL", MemoryMiB: 288 << 10},
	"h100":  {Count: 8, Product: "NVIDIA H100 80GB HBM3", MemoryMiB: 80 << 10},
	"l40s":  {Count: 8, Product: "NVIDIA L40S", MemoryMiB: 48 << 10},
	"t4":    {Count: 4, Product: "NVIDIA T4", MemoryMiB: 16 << 10},
}

// gpuSection is the part of a pool's "gpu" key that gpusim uses: a profile, and what differs from it.
type gpuSection struct {
	Profile   string
	Overrides struct {
		Count  int `yaml:"device_count"`
		Device struct {
			Name   string
			Memory struct {
				Bytes float64 `yaml:"total_bytes"`
			}
		} `yaml:"device_defaults"`
	}
}

// parseGPUSection decodes the key's value a second time, leniently. The file is read strictly, but most of this key
// is meant for fake-gpu-operator alone.
func parseGPUSection(value any) (gpuSection, error) {
	var section gpuSection
	text, err := yaml.Marshal(value)
	if err != nil {
		return section, err
	}
	err = yaml.Unmarshal(text, &section)
	return section, err
}

// applyProfile fills in what a pool leaves out, from the value of its "gpu" key.
func (p *Pool) applyProfile(value any) error {
	gpu, err := parseGPUSection(value)
	if err != nil {
		return fmt.Errorf("gpu must look like {profile: h100, overrides: {device_count: 4}}, but is %v", value)
	}
	profile, isBuiltIn := profiles[gpu.Profile]
	p.Count = cmp.Or(p.Count, gpu.Overrides.Count, profile.Count)
	p.Product = cmp.Or(p.Product, gpu.Overrides.Device.Name, profile.Product)
	p.MemoryMiB = cmp.Or(p.MemoryMiB, gpu.Overrides.Device.Memory.Bytes/(1<<20), profile.MemoryMiB)

	incomplete := p.Count == 0 || p.Product == ""
	if incomplete && gpu.Profile != "" && !isBuiltIn {
		hint := suggest.Hint(gpu.Profile, slices.Sorted(maps.Keys(profiles)))
		return fmt.Errorf("a pool needs gpuCount and gpuProduct if there is no built-in profile %q%s",
			gpu.Profile, hint)
	}
	return nil
}
