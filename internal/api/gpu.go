// Package api holds what gputld's HTTP API sends, and a client for it.
package api

import (
	"fmt"
	"slices"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/base/readings"
)

// GPUList is the answer to GET /api/v1/gpus.
type GPUList struct {
	Hostname string         `json:"hostname,omitempty"`
	Driver   Driver         `json:"driver"`
	Node     health.Verdict `json:"node"`
	GPUs     []GPU          `json:"gpus"`
	// StoreError, if set, says why findings are not being stored.
	StoreError string `json:"store_error,omitempty"`
	// RegistryError, if set, says why registrations cannot be read or stored.
	RegistryError string `json:"registration_store_error,omitempty"`
	// Policy is nil if there is no policy folder.
	Policy *Policy `json:"policy,omitempty"`
}

// Find returns the GPU that an id names, or nil. See [gpu.Snapshot.Find].
func (l *GPUList) Find(id string) (found *GPU) {
	for i := range l.GPUs {
		g := &l.GPUs[i]
		if (&gpu.Device{Index: g.Index, UUID: g.UUID, PCIBusID: g.PCIBusID}).Is(id) && (found == nil || found.Status == gpu.StatusMissing) {
			found = g
		}
	}
	if found == nil {
		return l.findByName(id)
	}
	return found
}

// findByName returns the GPU that is registered under a name, or nil unless there is exactly one.
func (l *GPUList) findByName(name string) (found *GPU) {
	for i := range l.GPUs {
		g := &l.GPUs[i]
		if name == "" || g.Registration == nil || g.Registration.Name != name {
			continue
		}
		if found != nil {
			return nil
		}
		found = g
	}
	return found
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
	Processes []Process      `json:"processes"`
	Workloads []gpu.Workload `json:"workloads"`
	// NVLinkPeers holds the PCI addresses to which links lead straight, with no NVSwitch between.
	NVLinkPeers  []string          `json:"nvlink_peers,omitempty"`
	Registration *gpu.Registration `json:"registration"`
	// Policy is nil if there is no policy folder.
	Policy *PolicyOutcome `json:"policy,omitempty"`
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

func gpuOf(r *health.Report, g *gpu.GPU, showProcesses bool) GPU {
	out := GPU{
		Index: g.Index, UUID: g.UUID, Model: g.Model, PCIBusID: g.PCIBusID, Architecture: g.Architecture,
		Minor: g.Minor, NUMANode: g.NUMANode, Serial: g.Serial, VBIOSVersion: g.VBIOSVersion,
		Health: verdictOf(r.GPUs[g.UUID], showProcesses),
		Up:     g.Up(), Status: g.Status, StatusDetail: g.StatusDetail, Readings: readings.Of(g), MIGInstances: []MIGInstance{},
		Registration: g.Registration, Workloads: append([]gpu.Workload{}, g.Workloads...),
	}
	for _, link := range g.Readings.NVLink.Links {
		if link.Peer != "" && (link.State == gpu.LinkActive || link.State == gpu.LinkSleeping) && !slices.Contains(out.NVLinkPeers, link.Peer) {
			out.NVLinkPeers = append(out.NVLinkPeers, link.Peer)
		}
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

// Need is Find with an error that says why there is no such GPU.
func (l *GPUList) Need(id string) (*GPU, error) {
	if g := l.Find(id); g != nil {
		return g, nil
	}
	if l.Driver.Error != nil {
		return nil, UnknownGPU(id, l.Driver.Error.Message)
	}
	return nil, UnknownGPU(id, "")
}

// UnknownGPU is the error for an id that names no GPU. The driver's error may be "".
func UnknownGPU(id, driverError string) error {
	if driverError != "" {
		return fmt.Errorf("no GPU %.80q is known, and the driver cannot be used: %s", id, driverError)
	}
	return fmt.Errorf("no GPU %.80q; an id is an index, a UUID, a PCI address, or a registered name that only one GPU has", id)
}

// Unlisted returns a GPU that is in no report.
func Unlisted(d gpu.Device) GPU {
	unknown := health.Verdict{State: health.Unknown, Action: health.None, Findings: []health.Finding{}}
	return gpuOf(&health.Report{GPUs: map[string]health.Verdict{d.UUID: unknown}}, &gpu.GPU{Device: d, Status: gpu.StatusMissing}, false)
}
