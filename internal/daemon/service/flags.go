package service

import (
	"time"

	"github.com/prometheus/exporter-toolkit/web"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/internal/base/statedir"
)

// Auto is the default of a flag whose value depends on other flags, or on the machine.
const Auto = "auto"

// Flags holds the values of gputld's flags. cmd/gputld declares them, with their help.
type Flags struct {
	Web        *web.FlagConfig
	APIAddress string
	Socket     string
	StateDir   string

	Kmsg        string
	KmsgTrusted bool
	Procfs      string
	Sysfs       string

	Source         string
	ReadTimeout    time.Duration
	NVMLLibrary    string
	NVMLGPM        bool
	NVMLThroughput bool
	SMIReport      string
	SMICommand     string
	SimGPUs        string
	SimTopology    string
	SimPool        string
	SimSeed        string

	KubeletSocket string
	KubeletLogs   string
	JobDir        string

	DCGM         bool
	DCGMOnly     bool
	DCGMCounters string
	DCGMHostname string

	PolicyDir  string
	AllowApply bool

	// Groups says, for the name of each group of package collector, whether it is on.
	Groups map[string]*bool
}

func (f *Flags) enabledGroups() (names []string) {
	for _, g := range collector.Groups() {
		if *f.Groups[g.Name] {
			names = append(names, g.Name)
		}
	}
	return names
}

func (f *Flags) socketPath() string {
	switch {
	case f.Socket != Auto:
		return f.Socket
	case f.StateDir == "":
		return ""
	}
	return statedir.Dir(f.StateDir).Socket()
}

func (f *Flags) kmsgPath() string {
	switch {
	case f.Kmsg != Auto:
		return f.Kmsg
	case f.Source == "nvml":
		return "/dev/kmsg"
	}
	return ""
}

func (f *Flags) stateFiles() (files statedir.Files) {
	switch dir := statedir.Dir(f.StateDir); {
	case dir == "":
	case f.SMIReport != "":
		// A saved report is of some other time and machine, and so is the next one.
		files = dir.Files("report")
		files.Health = ""
	default:
		files = dir.Files(f.Source)
	}
	return files
}
