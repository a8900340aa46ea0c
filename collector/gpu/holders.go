package gpu

// A Registration is what an operator has said of one GPU.
type Registration struct {
	Name string   `json:"name"`
	Pool string   `json:"pool"`
	Tags []string `json:"tags"`
}

// Registered is a GPU with its Registration. The Device is as it was last seen, with no Index.
type Registered struct {
	Device Device `json:"device"`
	Registration
}

// WorkloadKind says what a Workload is.
type WorkloadKind string

// The kinds of workload.
const (
	WorkloadPod       WorkloadKind = "pod"
	WorkloadSlurm     WorkloadKind = "slurm"
	WorkloadContainer WorkloadKind = "container"
	WorkloadUser      WorkloadKind = "user"
)

// A Holder is a pod's container, a Slurm job, some other container or a Unix
// user. What is not known, or does not apply to its kind, is "".
type Holder struct {
	Kind      WorkloadKind `json:"kind"`
	Namespace string       `json:"namespace,omitempty"`
	Pod       string       `json:"pod,omitempty"`
	Container string       `json:"container,omitempty"`
	SlurmJob  string       `json:"slurm_job,omitempty"`
	User      string       `json:"user,omitempty"`
	Account   string       `json:"account,omitempty"`
	Partition string       `json:"partition,omitempty"`
}

// A Workload is a Holder on one GPU, or on one of its MIG instances.
type Workload struct {
	Holder
	GPUInstance Optional[int] `json:"gpu_instance"`
	// Allocated is true if a scheduler gave it the GPU, and false if it only has processes there.
	Allocated bool `json:"allocated"`
	// These are absent where its share cannot be told.
	MemoryBytes      Value `json:"memory_used_bytes"`
	UtilizationRatio Value `json:"utilization_ratio"`
	// PIDs are those of its processes on the GPU.
	PIDs []int `json:"-"`
}
