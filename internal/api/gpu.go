// Package api holds what gputld's HTTP API sends, and a client for it.
package api

import (
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/readings"
)

// GPUList is the answer to GET /api/v1/gpus.
type GPUList struct {
	Driver Driver         `json:"driver"`
	Node   health.Verdict `json:"node"`
	GPUs   []GPU          `json:"gpus"`
	// StoreError, if set, says why findings are not being stored.
	StoreError string `json:"store_error,omitempty"`
}

// Driver is the state of the driver.
type Driver struct {
	Up          bool         `json:"up"`
	Paused      bool         `json:"paused"`
	Source      string       `json:"source"`
	Saved       bool         `json:"saved"`
	Version     string       `json:"version"`
	CUDAVersion string       `json:"cuda_version"`
	Error       *DriverError `json:"error"`
}

// DriverError says why the driver is not up.
type DriverError struct {
	Reason  gpu.DriverReason `json:"reason"`
	Message string           `json:"message"`
}

// GPU is the answer to GET /api/v1/gpus/{id}.
type GPU struct {
	Index        gpu.Optional[int] `json:"index"`
	UUID         string            `json:"uuid"`
	Model        string            `json:"model"`
	PCIBusID     string            `json:"pci_bus_id"`
	Architecture string            `json:"architecture"`
	Minor        gpu.Optional[int] `json:"minor"`
	NUMANode     gpu.Optional[int] `json:"numa_node"`
	Serial       string            `json:"serial"`
	VBIOSVersion string            `json:"vbios_version"`
	Up           bool              `json:"up"`
	Status       gpu.Status        `json:"status"`
	StatusDetail string            `json:"status_detail,omitempty"`
	Health       health.Verdict    `json:"health"`
	Readings     Readings          `json:"readings"`
	MIGInstances []MIGInstance     `json:"mig_instances"`
	// Processes is nil where they are not known, or not shown.
	Processes []Process `json:"processes"`
}

// MIGInstance is one slice of a GPU.
type MIGInstance struct {
	GPUInstance int         `json:"gpu_instance"`
	Profile     string      `json:"profile"`
	Devices     []MIGDevice `json:"devices"`
	Readings    Readings    `json:"readings"`
}

// MIGDevice is one compute instance of a slice.
type MIGDevice struct {
	ComputeInstance int    `json:"compute_instance"`
	UUID            string `json:"uuid"`
}

// Process is one process on a GPU.
type Process struct {
	PID              int               `json:"pid"`
	Name             string            `json:"name"`
	GPUInstance      gpu.Optional[int] `json:"gpu_instance"`
	MemoryUsedBytes  gpu.Value         `json:"memory_used_bytes"`
	UtilizationRatio gpu.Value         `json:"utilization_ratio"`
}

// Readings are keyed as in package readings.
type Readings map[string]any

// Get returns a reading, given its key and the value of each of its labels.
func (r Readings) Get(key string, labels ...string) gpu.Value {
	value := r[key]
	for _, label := range labels {
		object, _ := value.(map[string]any)
		value = object[label]
	}
	if v, ok := value.(float64); ok {
		return gpu.Some(v)
	}
	return gpu.Value{}
}

// Error is the body of every answer that is not a success.
type Error struct {
	Error string `json:"error"`
}

func driverOf(s *gpu.Snapshot) Driver {
	d := Driver{
		Up: s.DriverError == nil && !s.Paused, Paused: s.Paused, Source: s.Driver.Source, Saved: s.Driver.Saved,
		Version: s.Driver.Version, CUDAVersion: s.Driver.CUDAVersion,
	}
	if e := s.DriverError; e != nil {
		d.Error = &DriverError{e.Reason, e.Message}
	}
	return d
}

// GPUOf returns one GPU of a report. See ListOf.
func GPUOf(r *health.Report, g *gpu.GPU, showProcesses bool) GPU {
	out := GPU{
		Index: g.Index, UUID: g.UUID, Model: g.Model, PCIBusID: g.PCIBusID, Architecture: g.Architecture,
		Minor: g.Minor, NUMANode: g.NUMANode, Serial: g.Serial, VBIOSVersion: g.VBIOSVersion,
		Health: verdictOf(r.GPUs[g.UUID], showProcesses),
		Up:     g.Up(), Status: g.Status, StatusDetail: g.StatusDetail, Readings: readings.Of(g), MIGInstances: []MIGInstance{},
	}
	for i := range g.Readings.MIGInstances {
		m := &g.Readings.MIGInstances[i]
		slice := MIGInstance{GPUInstance: m.ID, Profile: m.Profile, Devices: []MIGDevice{}, Readings: Readings{}}
		readings.AddTo(slice.Readings, readings.MIG, m)
		for _, d := range m.Devices {
			slice.Devices = append(slice.Devices, MIGDevice(d))
		}
		out.MIGInstances = append(out.MIGInstances, slice)
	}
	if processes, ok := g.Readings.Processes.Get(); ok && showProcesses {
		out.Processes = make([]Process, len(processes))
		for i, p := range processes {
			out.Processes[i] = Process{p.PID, p.Name, p.GPUInstance, p.MemoryBytes, p.UtilizationRatio}
		}
	}
	return out
}
