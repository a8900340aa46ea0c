// Package nvidia reads GPUs through NVML, NVIDIA's management library.
//
// The package builds everywhere, but works only on Linux with cgo; elsewhere
// its Source reports that the library cannot be found. The library is loaded
// at run time, so a program starts on a machine with no driver, provided that
// it binds symbols lazily. Where the toolchain does not do so by default, build with
//
//	-ldflags=-extldflags=-Wl,-z,lazy
//
// NVML's state belongs to the process, so make one Source and share its Sampler.
package nvidia

import (
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

type config struct {
	library            string
	procfs             string
	sysfs              string
	dev                string
	gpm                bool
	pcieThroughput     bool
	linkTraffic        bool
	processUtilization func(uuid string) bool
	now                func() time.Time
}

// An Option configures the Source.
type Option func(*config)

// WithLibrary loads NVML from path. By default the dynamic loader looks for libnvidia-ml.so.1.
func WithLibrary(path string) Option { return func(c *config) { c.library = path } }

// WithProcfs sets where the host's /proc is mounted. Process names come from there.
func WithProcfs(path string) Option { return func(c *config) { c.procfs = path } }

// WithSysfs sets where the host's /sys is mounted. It shows GPUs that the driver does not list.
func WithSysfs(path string) Option { return func(c *config) { c.sysfs = path } }

// WithGPM switches the performance monitor of Hopper and later GPUs on or off. It is on by default.
func WithGPM(on bool) Option { return func(c *config) { c.gpm = on } }

// WithPCIeThroughput measures PCIe traffic on GPUs with no performance
// monitor. It is off by default, because the driver sleeps 40 ms for it.
func WithPCIeThroughput(on bool) Option { return func(c *config) { c.pcieThroughput = on } }

// WithLinkTraffic reads the traffic of each NVLink, and not only the GPU's total. It is off by default.
func WithLinkTraffic(on bool) Option { return func(c *config) { c.linkTraffic = on } }

// WithProcessUtilization reads each process's share of a GPU, whenever wanted
// says so for its UUID. It costs two calls. By default it is never read.
func WithProcessUtilization(wanted func(uuid string) bool) Option {
	return func(c *config) { c.processUtilization = wanted }
}

const sourceName = "nvml"

// NewSource returns a Source over NVML, for use with [gpu.NewSampler]. It does not touch the driver yet.
func NewSource(options ...Option) gpu.Source {
	c := config{library: "libnvidia-ml.so.1", procfs: "/proc", sysfs: "/sys", dev: "/dev", gpm: true, now: time.Now}
	for _, option := range options {
		option(&c)
	}
	return newDriver(c)
}
