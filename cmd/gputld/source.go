package main

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/nvidia"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/collector/smi"
	"github.com/gputl/gputl/internal/topology"
)

const defaultSimGPUs = "H100:8"

func (f *flags) newSource(wantsProcessUtilization func(uuid string) bool) (gpu.Source, error) {
	switch {
	case f.smiReport != "" && f.source != "smi":
		return nil, errors.New("--smi.report needs --source=smi")
	case f.simTopology != "" && f.source != "sim":
		return nil, errors.New("--sim.topology needs --source=sim")
	case f.simGPUs != defaultSimGPUs && f.source != "sim":
		return nil, errors.New("--sim.gpus needs --source=sim")
	case f.smiReport != "":
		return smi.Open(f.smiReport)
	case f.source == "smi":
		// A path may hold spaces, as under C:\Program Files.
		command := strings.Fields(f.smiCommand)
		if _, err := exec.LookPath(f.smiCommand); err == nil || len(command) == 0 {
			command = []string{f.smiCommand}
		}
		return smi.NewSource(smi.WithCommand(command[0], command[1:]...)), nil
	case f.source == "sim":
		gpus, err := f.simulated()
		if err != nil {
			return nil, err
		}
		return sim.NewSource(sim.WithGPUs(gpus...), sim.WithSeed(topology.Seed(f.simSeed)))
	}
	return nvidia.NewSource(
		nvidia.WithLibrary(f.nvmlLibrary), nvidia.WithProcfs(f.procfs), nvidia.WithSysfs(f.sysfs),
		nvidia.WithGPM(f.nvmlGPM), nvidia.WithPCIeThroughput(f.nvmlThroughput),
		nvidia.WithLinkTraffic(*f.groups["nvlink_link"]), nvidia.WithProcessUtilization(wantsProcessUtilization),
	), nil
}

func (f *flags) simulated() ([]sim.GPU, error) {
	if f.simTopology == "" {
		gpus, err := sim.ParseGPUs(f.simGPUs)
		if err != nil {
			return nil, fmt.Errorf("--sim.gpus: %w", err)
		}
		return gpus, nil
	}
	file, err := topology.Read(f.simTopology)
	if err != nil {
		return nil, fmt.Errorf("--sim.topology: %w", err)
	}
	pool, err := file.Pool(f.simPool)
	if err != nil {
		return nil, fmt.Errorf("--sim.pool: %w", err)
	}
	return pool.GPUs(), nil
}
