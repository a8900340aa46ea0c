package api

import (
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

// A Job is the summary of one job on this node.
type Job struct {
	ID string `json:"job"`
	// Since is when gputld first saw the job. That is later than the job's start if gputld has restarted.
	Since   time.Time `json:"since,omitzero"`
	Seconds float64   `json:"seconds"`
	GPUs    []JobGPU  `json:"gpus"`
}

// A JobGPU is a job's use of one GPU or MIG instance. A value that could never be measured is absent.
type JobGPU struct {
	Index            gpu.Optional[int] `json:"index"`
	UUID             string            `json:"uuid"`
	GPUInstance      gpu.Optional[int] `json:"gpu_instance"`
	UtilizationRatio gpu.Value         `json:"utilization_ratio"`
	PeakMemoryBytes  gpu.Value         `json:"peak_memory_bytes"`
	// EnergyJoules is absent if the GPU was ever shared or in MIG mode, because only a whole GPU is metered.
	EnergyJoules gpu.Value `json:"energy_joules"`
	// Xids counts the Xids that affected the job, by code.
	Xids map[int]int `json:"xids"`
	// SXids counts the fatal errors of an NVSwitch during the job, by code. Each affects all GPUs.
	SXids map[int]int `json:"sxids,omitempty"`
}
