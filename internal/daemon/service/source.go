package service

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/nvidia"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/collector/smi"
	"github.com/gputl/gputl/internal/sim/topology"
)

// DefaultSimGPUs is the default of --sim.gpus.
const DefaultSimGPUs = "H100:8"

func (f *Flags) newSource(wantsProcessUtilization func(uuid string) bool) (gpu.Source, error) {
	switch {
	case f.SMIReport != "" && f.Source != "smi":
		return nil, errors.New("--smi.report needs --source=smi")
	case f.SimTopology != "" && f.Source != "sim":
		return nil, errors.New("--sim.topology needs --source=sim")
	case f.SimGPUs != DefaultSimGPUs && f.Source != "sim":
		return nil, errors.New("--sim.gpus needs --source=sim")
	case f.SMIReport != "":
		return smi.Open(f.SMIReport)
	case f.Source == "smi":
		// A path may hold spaces, as under C:\Program Files.
		command := strings.Fields(f.SMICommand)
		if _, err := exec.LookPath(f.SMICommand); err == nil || len(command) == 0 {
			command = []string{f.SMICommand}
		}
		return smi.NewSource(smi.WithCommand(command[0], command[1:]...)), nil
	case f.Source == "sim":
		gpus, err := f.simulated()
		if err != nil {
			return nil, err
		}
		return sim.NewSource(sim.WithGPUs(gpus...), sim.WithSeed(topology.Seed(f.SimSeed)))
	}
	return nvidia.NewSource(
		nvidia.WithLibrary(f.NVMLLibrary), nvidia.WithProcfs(f.Procfs), nvidia.WithSysfs(f.Sysfs),
		nvidia.WithGPM(f.NVMLGPM), nvidia.WithPCIeThroughput(f.NVMLThroughput),
		nvidia.WithLinkTraffic(*f.Groups["nvlink_link"]), nvidia.WithProcessUtilization(wantsProcessUtilization),
	), nil
}

func (f *Flags) simulated() ([]sim.GPU, error) {
	if f.SimTopology == "" {
		gpus, err := sim.ParseGPUs(f.SimGPUs)
		if err != nil {
			return nil, fmt.Errorf("--sim.gpus: %w", err)
		}
		return gpus, nil
	}
	file, err := topology.Read(f.SimTopology)
	if err != nil {
		return nil, fmt.Errorf("--sim.topology: %w", err)
	}
	pool, err := file.Pool(f.SimPool)
	if err != nil {
		return nil, fmt.Errorf("--sim.pool: %w", err)
	}
	return pool.GPUs(), nil
}
