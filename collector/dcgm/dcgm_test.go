package dcgm

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

type fixed struct{ s gpu.Snapshot }

func (f *fixed) Snapshot() *gpu.Snapshot { return new(f.s) }

func machine(list string) *fixed {
	sampler := gpu.NewSampler(Must(sim.NewSource(sim.WithGPUs(Must(sim.ParseGPUs(list))...))))
	defer func() { Check(sampler.Close()) }()
	return &fixed{s: *sampler.Snapshot()}
}

func counters(text string) *Counters { return Must(ParseCounters(strings.NewReader(text))) }

func TestLabels(t *testing.T) {
	m := machine("H100+idle,A100+mig+idle,T4")
	m.s.GPUs[2].Status = gpu.StatusLost
	m.s.GPUs[2].Readings = gpu.Readings{}
	pod := func(name string) gpu.Holder {
		return gpu.Holder{Kind: gpu.WorkloadPod, Namespace: "ns", Pod: name, Container: "c"}
	}
	held := map[string][]gpu.Workload{
		m.s.GPUs[0].UUID: {
			{Holder: pod("first"), Allocated: true},
			{Holder: pod("last"), Allocated: true},
			{Holder: pod("stray")},
		},
		m.s.GPUs[1].UUID: {
			{Holder: gpu.Holder{Kind: gpu.WorkloadSlurm, SlurmJob: "1"}, Allocated: true, GPUInstance: gpu.Some(8)},
			{Holder: gpu.Holder{Kind: gpu.WorkloadSlurm, SlurmJob: "parent"}, Allocated: true},
		},
	}
	workloads := func(*gpu.Snapshot) map[string][]gpu.Workload { return held }
	s := Gather(t, New(m, WithHostname("n1"), WithWorkloads(workloads)))
	wholeGPU := `DCGM_FI_DEV_FB_USED{DCGM_FI_DRIVER_VERSION="580.105.08",Hostname="n1",` +
		`UUID="` + m.s.GPUs[0].UUID + `",container="c",device="nvidia0",gpu="0",hostname="n1",` +
		`modelName="NVIDIA H100 80GB HBM3",namespace="ns",pci_bus_id="00000000:18:00.0",pod="last"} 0`
	migInstance := `DCGM_FI_DEV_FB_FREE{DCGM_FI_DRIVER_VERSION="580.105.08",GPU_I_ID="7",GPU_I_PROFILE="1g.10gb",` +
		`Hostname="n1",UUID="` + m.s.GPUs[1].UUID + `",device="nvidia1",gpu="1",hostname="n1",` +
		`modelName="NVIDIA A100-SXM4-80GB",pci_bus_id="00000000:30:00.0"} 9728`
	Contains(t, "scrape", string(s), wholeGPU+"\n", migInstance+"\n")
	Equal(t, "temperatures", len(s.Values("DCGM_FI_DEV_GPU_TEMP")), 1+7)
	s.Want(t, "DCGM_FI_DEV_FB_USED hpc_job=1 GPU_I_ID=8", 0)
	s.Want(t, "DCGM_FI_DEV_GPU_UTIL", 0)
	Equal(t, "series of the job that holds the MIG instances' GPU", len(s.Values("", "hpc_job=parent")), 0)
	Equal(t, "series of the lost GPU", len(s.Values("", "gpu=2")), 0)

	s = Gather(t, New(m, WithHostnameLabels("Hostname")))
	Lacks(t, "scrape with the label Hostname alone", string(s), "hostname=")
}

func TestFieldsThatNeedEarlierSnapshots(t *testing.T) {
	m := machine("H100")
	c := New(m, WithCounters(counters(`DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL,gauge,x
DCGM_FI_DEV_XID_ERRORS,gauge,x
DCGM_EXP_XID_ERRORS_COUNT,gauge,x`)))
	g := &m.s.GPUs[0]
	old := gpu.XidCount{Code: 13, Count: 4, Last: m.s.Time.Add(-time.Hour)}
	after := func(d time.Duration, kib float64, xids ...gpu.XidCount) Scrape {
		m.s.Time = m.s.Time.Add(d)
		g.Xids = append([]gpu.XidCount{old}, xids...)
		g.Readings.NVLink.Bytes = gpu.Directions{Transmit: gpu.Some(kib * 1024), Receive: gpu.Some(kib * 1024)}
		return Gather(t, c)
	}
	s := after(0, 1e6)
	s.Want(t, "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", 0)
	s.Want(t, "DCGM_FI_DEV_XID_ERRORS err_code=0", 0)
	s.Want(t, "DCGM_EXP_XID_ERRORS_COUNT window_size_in_ms=300000", 0)

	fresh := gpu.XidCount{Code: 31, Count: 2, Last: m.s.Time.Add(5 * time.Second)}
	for _, d := range []time.Duration{10 * time.Second, 0} {
		s = after(d, 2e6, fresh)
		s.Want(t, "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", 200)
		s.Want(t, "DCGM_FI_DEV_XID_ERRORS err_code=31", 31)
		s.Want(t, "DCGM_EXP_XID_ERRORS_COUNT xid=31", 2)
	}
	s = after(5*time.Minute, 0, fresh)
	s.Want(t, "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", 0)
	s.Want(t, "DCGM_EXP_XID_ERRORS_COUNT", 0)
}

func TestCountersAsPeopleSaveThem(t *testing.T) {
	const want = "# HELP DCGM_FI_DEV_FB_TOTAL All of it, in MiB\n# TYPE DCGM_FI_DEV_FB_TOTAL counter\n"
	m := machine("T4")
	for _, text := range []string{
		"DCGM_FI_DEV_FB_TOTAL, counter, All of it, in MiB",
		"\ufeff# A comment\r\n  \t# indented, too\r\n \r\n\tDCGM_FI_DEV_FB_TOTAL ,\tCounter ,  All of it, in MiB \r\n",
		"\"# Saved, by a spreadsheet\",,\r,,\r\"DCGM_FI_DEV_FB_TOTAL\",counter,\"All of it, in MiB\",,\r",
		"DCGM_FI_DEV_FB_TOTAL, counter, All of it, in MiB\nDCGM_FI_DEV_FB_TOTAL, gauge, Again",
	} {
		s := Gather(t, New(m, WithCounters(counters(text))))
		Matches(t, fmt.Sprintf("scrape for %q", text), string(s), "^"+regexp.QuoteMeta(want))
		s.Want(t, "DCGM_FI_DEV_FB_TOTAL", 15360)
	}
}

func TestCountersThatAreLabelsOrLeftOut(t *testing.T) {
	m := machine("T4")
	c := counters(`dcgm_fb_free,gauge,
DCGM_FI_DEV_SERIAL,label,x
DCGM_FI_CUDA_DRIVER_VERSION,label,x
DCGM_FI_DEV_GPU_TMP,gauge,x
DCGM_FI_DEV_GPU_TMP,gauge,x
DCGM_FI_DEV_NAME,gauge,x
DCGM_FI_DEV_XID_ERRORS,label,x
DCGM_FI_DEV_FB_USED,histogram,x`)
	s := Gather(t, New(m, WithCounters(c)))
	values := s.Values("dcgm_fb_free", "DCGM_FI_DEV_SERIAL="+m.s.GPUs[0].Serial, "DCGM_FI_CUDA_DRIVER_VERSION=13000")
	Equal(t, "series with both labels", len(values), 1)
	DeepEqual(t, "warnings", c.Warnings(), []string{
		"line 4: DCGM_FI_DEV_GPU_TMP is left out: gputl cannot supply it; did you mean DCGM_FI_DEV_GPU_TEMP?",
		"line 6: DCGM_FI_DEV_NAME is left out: it is text, so its type must be label",
		"line 7: DCGM_FI_DEV_XID_ERRORS is left out: its type must be gauge or counter",
		"line 8: DCGM_FI_DEV_FB_USED is left out: its type must be gauge or counter",
	})

	c = counters("DCGM_EXP_XID_ERRORS_COUNT, count, x")
	Equal(t, "warnings for an exporter's own field of any type", len(c.Warnings()), 0)
}

func TestMalformedCounters(t *testing.T) {
	for text, wantStart := range map[string]string{
		"\n#\nDCGM_FI_DEV_GPU_TEMP, gauge":   "line 3: ",
		"DCGM_FI_DEV_GPU_TEMP;gauge;x":       "line 1: ",
		"\r\nDCGM_FI_DEV_GPU_TEMP, guage, x": "line 2: the type",
		"DCGM FIELD, gauge, x":               "line 1: ",
		"D\x00C\x00G\x00M\x00":               "line 1: the file has UTF-16",
		"# nothing":                          "it names no metric",
		"\n" + strings.Repeat("x", 1<<17):    "line 2: ",
	} {
		_, err := ParseCounters(strings.NewReader(text))
		Matches(t, fmt.Sprintf("error for %.40q", text), fmt.Sprint(err), "^"+wantStart)
	}
}

func TestCountersInAnyCase(t *testing.T) {
	const clean = `DCGM_FI_DEV_FB_TOTAL, gauge,
dcgm_fb_free, gauge,
DCGM_FI_DEV_SERIAL, label,
DCGM_EXP_XID_ERRORS_COUNT, count,
DCGM_FI_DEV_GPU_TMP, gauge,
`
	m := machine("T4")
	lower := strings.ToLower(clean)
	upper := strings.ToUpper(clean)
	want := Gather(t, New(m, WithCounters(counters(clean))))
	for _, text := range []string{lower, upper, lower + upper} {
		c := counters(text)
		got := Gather(t, New(m, WithCounters(c)))
		got.Want(t, "DCGM_FI_DEV_FB_TOTAL DCGM_FI_DEV_SERIAL="+m.s.GPUs[0].Serial, 15360)
		Equal(t, "series under a name of dcgm-exporter 1.x", len(got.Values("dcgm_fb_free")), 1)
		Equal(t, "scrape", got, want)
		Equal(t, "warnings", fmt.Sprint(c.Warnings()), fmt.Sprint(counters(clean).Warnings()))
	}
}

func TestFieldsPage(t *testing.T) {
	page := "<!-- Written by `make docs`. Do not edit. -->\n\n# DCGM fields\n\n" +
		"These are the fields that a [counters file](dcgm.md#counters-files) can name.\n" +
		"With no such file, gputld exports those that have a default type.\n\n" +
		"| Field | Default type | Meaning | Other names |\n|---|---|---|---|\n"
	for _, f := range allFields() {
		otherNames := strings.Join(f.names[1:], ", ")
		page += fmt.Sprintf("| `%s` | %s | %s | %s |\n", f.names[0], f.exportAs, f.help, otherNames)
	}
	Golden(t, "../../docs/dcgm-fields.md", page)
}

func TestEveryNameIsUniqueAndCanBeExported(t *testing.T) {
	everything := ""
	seen := map[string]bool{}
	for _, f := range allFields() {
		for _, name := range f.names {
			if seen[name] {
				t.Errorf("the name %s stands twice", name)
			}
			seen[name] = true
			if f.text == nil {
				everything += name + ",gauge,\n"
			}
		}
	}
	s := Gather(t, New(machine("H100,A100+mig,RTX5070Ti"), WithCounters(counters(everything))))
	s.Want(t, "DCGM_FI_DEV_POWER_MGMT_LIMIT_MIN gpu=2", 250)
}

func TestLicenseStatus(t *testing.T) {
	m := machine("T4:4")
	for i, licensed := range []gpu.Flag{gpu.Some(true), gpu.Some(false), {}} {
		m.s.GPUs[i].Model = "GRID T4-16Q"
		m.s.GPUs[i].Readings.Licensed = licensed
	}
	s := Gather(t, New(m))
	for index, want := range [][]float64{{1}, {0}, nil, {0}} {
		s.Want(t, fmt.Sprint("DCGM_FI_DEV_VGPU_LICENSE_STATUS gpu=", index), want...)
	}
}
