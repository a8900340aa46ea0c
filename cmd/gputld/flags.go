package main

import (
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/exporter-toolkit/web/kingpinflag"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/workload"
	"github.com/gputl/gputl/collector/workload/kubelet"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/buildinfo"
	"github.com/gputl/gputl/internal/base/logging"
	"github.com/gputl/gputl/internal/base/statedir"
	"github.com/gputl/gputl/internal/daemon/service"
)

// flags holds the values of all flags.
type flags struct {
	service.Flags
	log logging.Flags
}

func newApp() (*kingpin.Application, *flags) {
	app := kingpin.New("gputld", "Exports the state of NVIDIA GPUs to Prometheus.").Version(buildinfo.Print("gputld")).UsageWriter(os.Stdout)
	app.HelpFlag.Short('h')
	f := &flags{}
	f.Web = kingpinflag.AddFlags(app, ":9090")
	f.Groups = map[string]*bool{}
	app.Flag("api.listen-address", "Address of the API for gputl. Empty turns it off.").Default(api.DefaultAddress).StringVar(&f.APIAddress)

	app.Flag("api.socket", "Unix socket with the API, which needs no token. By default it is gputld.sock in the state folder. Empty turns it off.").Default(service.Auto).StringVar(&f.Socket)
	app.Flag("state.dir", "Folder for findings, events, registrations, the token and the socket. By default it is /var/lib/gputl for root, and else the user's state folder. Empty stores nothing.").Default(service.Auto).StringVar(&f.StateDir)
	app.Flag("kmsg.path", "Kernel log to follow: /dev/kmsg, which is the default with the nvml source, or a log file. Empty turns it off.").Default(service.Auto).StringVar(&f.Kmsg)
	app.Flag("kmsg.trust-file", "No user can put a line in the file at --kmsg.path, so its lines can make a GPU unhealthy and not only degraded.").Default("false").BoolVar(&f.KmsgTrusted)

	source := "nvml"
	if runtime.GOOS == "windows" {
		source = "smi"
	}
	app.Flag("source", "Where readings come from: nvml, smi (nvidia-smi) or sim (simulated GPUs).").Default(source).EnumVar(&f.Source, "nvml", "smi", "sim")
	app.Flag("read.timeout", "How long a scrape waits for a GPU before it counts as hung.").Default("3s").DurationVar(&f.ReadTimeout)
	app.Flag("nvml.library", "Path of NVML, if the dynamic loader does not find it.").Default("libnvidia-ml.so.1").StringVar(&f.NVMLLibrary)
	app.Flag("nvml.gpm", "Read activity from the performance monitor of Hopper and later GPUs.").Default("true").BoolVar(&f.NVMLGPM)
	app.Flag("nvml.pcie-throughput", "Measure PCIe traffic on GPUs with no performance monitor. Adds 40 ms to a scrape.").Default("false").BoolVar(&f.NVMLThroughput)
	app.Flag("smi.report", "Serve this saved output of nvidia-smi -q or -q -x, and run nothing.").PlaceHolder("FILE").StringVar(&f.SMIReport)
	app.Flag("smi.command", "Path of nvidia-smi, or a command and its arguments, split at spaces.").Default("nvidia-smi").StringVar(&f.SMICommand)
	app.Flag("sim.gpus", "GPUs to simulate, such as H100:4,A100+mig:2,T4+idle.").Default(service.DefaultSimGPUs).StringVar(&f.SimGPUs)
	app.Flag("sim.topology", "Simulate one node of this file of gpusim or fake-gpu-operator, in place of --sim.gpus.").PlaceHolder("FILE").StringVar(&f.SimTopology)
	app.Flag("sim.pool", "Its pool. By default it is the one called default, or else the first by name.").PlaceHolder("NAME").StringVar(&f.SimPool)
	app.Flag("sim.seed", "Picks the simulated UUIDs and load: a number, or any text such as the node's name.").Default("0").StringVar(&f.SimSeed)
	app.Flag("path.procfs", "Where the host's /proc is mounted.").Default("/proc").StringVar(&f.Procfs)
	app.Flag("path.sysfs", "Where the host's /sys is mounted.").Default("/sys").StringVar(&f.Sysfs)
	app.Flag("policy.dir", "Folder of .gsky files with pools, site checks and advice. It is reloaded when a file changes, and on SIGHUP.").PlaceHolder("DIR").StringVar(&f.PolicyDir)
	app.Flag("policy.allow-apply", "Let gputl optimize change power limits, persistence mode and clocks. That takes root.").Default("false").BoolVar(&f.AllowApply)
	app.Flag("kubelet.socket", "The kubelet's pod-resources socket. By default it is "+kubelet.DefaultSocket+", whenever that exists. Empty turns it off.").Default(service.Auto).StringVar(&f.KubeletSocket)
	app.Flag("kubelet.log-dir", "Folder of the kubelet's links to logs. Their names tie a process to its pod; none is opened.").Default(kubelet.DefaultLogDir).StringVar(&f.KubeletLogs)
	app.Flag("slurm.job-dir", "Folder of the job files that dcgm-exporter's prologs write. By default it is "+workload.DefaultJobDir+", whenever that exists. Empty turns it off.").Default(service.Auto).StringVar(&f.JobDir)
	app.Flag("dcgm.enable", "Also export the metrics of dcgm-exporter, under its names.").Default("false").BoolVar(&f.DCGM)
	app.Flag("dcgm.only", "Export those and nothing else.").Default("false").BoolVar(&f.DCGMOnly)
	app.Flag("dcgm.counters", "A counters file of dcgm-exporter, in place of its default one. It is read at the start, and implies --dcgm.enable.").PlaceHolder("FILE").StringVar(&f.DCGMCounters)
	app.Flag("dcgm.hostname-label", "Which label of those metrics has the node's name: Hostname, hostname, both or none.").Default("both").EnumVar(&f.DCGMHostname, "Hostname", "hostname", "both", "none")

	for _, g := range collector.Groups() {
		state := "off"
		if g.Default {
			state = "on"
		}
		f.Groups[g.Name] = app.Flag("collector."+g.Name, "Export "+g.Help+" ("+state+" by default).").Default(strconv.FormatBool(g.Default)).Bool()
	}

	f.log.Declare(app)
	bindEnvironment(app)
	app.Action(func(*kingpin.ParseContext) error {
		if f.StateDir == service.Auto {
			f.StateDir = string(statedir.Default())
		}
		return nil
	})
	return app, f
}

// offIfEmpty are the flags whose variable counts even when it is empty, which kingpin takes for unset.
var offIfEmpty = []string{"api.listen-address", "api.socket", "state.dir", "kmsg.path", "kubelet.socket", "slurm.job-dir"}

func bindEnvironment(app *kingpin.Application) {
	for _, flag := range app.Model().Flags {
		// An image may well set GPUTLD_VERSION for ends of its own.
		if !flag.Hidden && flag.Name != "help" && flag.Name != "version" {
			app.GetFlag(flag.Name).Envar(variable(flag.Name))
		}
	}
	for _, name := range offIfEmpty {
		if value, set := os.LookupEnv(variable(name)); set && value == "" {
			app.GetFlag(name).Default("")
		}
	}
}

func variable(flag string) string {
	return "GPUTLD_" + strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(flag))
}
