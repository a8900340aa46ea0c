package diagnose

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

const report = `==============NVSMI LOG==============

Driver Version                  : 550.54.15
Attached GPUs                   : 2
GPU 00000000:21:00.0
    Product Name                : NVIDIA A10
    GPU UUID                    : GPU-a
    Temperature
        GPU Current Temp        : 40 C
    Processes
        Process ID              : 7
            Name                : NVRM: Xid (PCI:0000:21:00): 79, GPU has fallen off the bus.
            Used GPU Memory     : 5 MiB

GPU 00000000:22:00.0
    Product Name                : NVIDIA A10
    GPU UUID                    : GPU-b
    Remapped Rows
        Pending                 : Yes
    Processes                   : None
`

const sound, pending = "GPU-a healthy", "GPU-b degraded remap_pending"

func xid(prefix string, code int) string {
	return fmt.Sprintf("%sNVRM: Xid (PCI:0000:21:00): %d, pid=7, name=train, text\n", prefix, code)
}

func syslog(day int) string { return fmt.Sprintf("2026-02-%02dT10:00:00+00:00 node7 kernel: ", day) }

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	Must(io.WriteString(w, text))
	Check(w.Close())
	return b.String()
}

func utf16(text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	return Must(unicode.UTF16(order, mark).NewEncoder().String(text))
}

func conclude(inputs ...string) (*Result, error) {
	var c Case
	for _, input := range inputs {
		c.read("file", strings.NewReader(input), 4<<20)
	}
	return c.Conclude()
}

func describe(r *Result, err error) string {
	if err != nil {
		return err.Error()
	}
	parts := []string{string(r.Node.State)}
	for _, f := range r.Node.Findings {
		parts[0] += " " + f.Reason
	}
	for _, g := range r.GPUs {
		part := g.UUID + " " + string(g.Health.State)
		for _, f := range g.Health.Findings {
			part += " " + f.Reason
		}
		parts = append(parts, part)
	}
	return fmt.Sprintf("%s; %d events", strings.Join(parts, "; "), len(r.Events))
}

func TestCases(t *testing.T) {
	const (
		rule   = "____________________________________________\n"
		boot   = "Linux version 6.8.0\n"
		logged = "pci:0000:21:00.0"
	)
	both := report + xid("[5.0] ", 48)
	quote := func(marks string) string { return regexp.MustCompile(`(?m)^`).ReplaceAllString(both, marks) }
	fromPowerShell := utf16(strings.ReplaceAll(both, "\n", "\r\n"), unicode.LittleEndian, unicode.UseBOM)
	for want, cases := range map[string][][]string{
		"degraded; " + sound + "; " + pending + "; 0 events": {
			{report}, {report, report}, {report, "unrelated"},
			{report + "nvidia-smi --query --unit\n==============NVSMI LOG==============\n" +
				"Driver Version : 550.54.15\nAttached Units : 0\n"},
			{report, "GPU 00000000:22:00.0\n  Fan Speed : 1 %\n"},
		},
		"unhealthy; GPU-a unhealthy xid_48; " + pending + "; 1 events": {
			{both}, {xid("", 48), report}, {gzipped(both)}, {fromPowerShell}, {strings.ReplaceAll(both, "\n", "\r")},
			{"Hello,\n\non Monday you wrote:\n" + quote("> > ") + "\nAny idea?\n"}, {quote("&gt; ")}, {quote("    ")},
			{"Job 7 died.\n```\n" + report + "```\nand dmesg says \"" + strings.TrimSpace(xid("", 48)) + "\". Help!"},
			{strings.Repeat("x", 3<<20) + "\n" + both},
		},
		"unhealthy; " + logged + " unhealthy xid_79; 1 events": {
			{xid("[5.0] ", 79) + "[5.1] NVRM: GPU 0000:21:00.0: GPU has fallen off the bus.\n"},
			{"[5.0] NVRM: GPU 0000:21:00.0: GPU has fallen off the bus.\n" + xid("[5.1] ", 79)},
			{xid("[5.0] ", 79), xid(syslog(3), 79)},
			{xid(syslog(3), 79) + rule + syslog(1) + boot + rule + "[    0.000000] " + boot + xid("[5.0] ", 79)},
			{xid(syslog(3), 79) + syslog(1) + boot}, // Newest first.
			{xid("[5.0] ", 79), syslog(4) + boot},
			{"> [6.0] NVRM: Xid\n> (PCI:0000:21:00): 79, text"}, {"[6.0] NVRM: Xid (PCI:0000:21:00):\n79, text"},
			{xid(syslog(1), 79) + strings.Replace(syslog(2), "node7", "node8", 1) + boot},
			{xid(syslog(3), 79), "[    0.000000] " + boot},
		},
		"healthy; " + logged + " healthy; 1 events": {
			{xid("", 13)},
			{xid("[5.0] ", 79) + "[    0.000000] " + boot},
			{xid(syslog(3), 79) + "-- Boot 0123456789abcdef0123456789abcdef --\n"},
			{syslog(4) + boot, xid(syslog(3), 79)},
			{xid(syslog(3), 79) + syslog(4) + boot + xid(syslog(3), 79)},
			{"journalctl -b -0:\n" + syslog(4) + boot + "journalctl -b -1:\n" + syslog(1) + boot + xid(syslog(3), 79)},
			{xid("", 119) + "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.54.15\n"},
		},
		"unhealthy; " + logged + " unhealthy xid_79; 2 events": {
			{xid(syslog(1), 79) + syslog(2) + boot, xid("[5.0] ", 79)},
		},
		"healthy; 0 events": {
			{"[1.0] NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.54.15\n"},
		},
		"unhealthy sxid_20034; 1 events": {
			{"nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): 20034, Fatal, Link 30\n"},
		},
		"unhealthy; " + logged + " unhealthy init_failed; 0 events": {
			{"[9.0] NVRM: GPU 0000:21:00.0: RmInitAdapter failed! (0x62:0x40:1860)\n"},
		},
		"unknown no_driver; 0 events": {
			{"Failed to initialize NVML: Driver/library version mismatch\n"},
		},
		"unknown no_gpus; 0 events": {
			{"No devices were found\n"},
		},
		"unknown unreadable; GPU-a healthy; 1 events": {
			{xid("", 13), report[:400]},
		},
		"unknown unreadable; " + logged + " healthy; 1 events": {
			{xid("", 13) + "[6.0] NVRM: Xid (PCI:xxxx:xx:xx): 79, text"},
			{gzipped(xid("", 13) + strings.Repeat("\n", 5<<20))}, {xid("", 13), "\xfd7zXZ"},
		},
		"unhealthy unreadable; " + logged + " unhealthy xid_79; 1 events": {
			{strings.TrimSuffix(gzipped(xid("", 79)), "\x00\x00")},
		},
		"unknown unreadable; " + sound + "; " + pending + "; 0 events": {
			{report, strings.ReplaceAll(report, "GPU-a", "GPU-c")},
		},

		ErrNothing.Error(): {
			{""}, {"all is well"}, {"\x00\xff\x01"}, {"[    0.000000] " + boot + "[1.0] eth0: up\n"},
			{xid("12,1,1,-;", 79)},
			{"I ran grep 'NVRM: ' and it found nothing"}, {"Driver Version : 1"},
		},
	} {
		for _, inputs := range cases {
			Equal(t, fmt.Sprintf("%.300q", inputs), describe(conclude(inputs...)), want)
		}
	}
}

func TestUTF16WithNoMarkIsNeverHealthy(t *testing.T) {
	const cause = "UTF-16 text with no byte order mark; save it as UTF-8"
	working := xid("[5.0] ", 13)
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		fault := utf16(xid("[6.0] ", 79), order, unicode.IgnoreBOM)
		_, err := conclude(fault)
		ErrorContains(t, "error for such a file alone", err, cause)

		for name, inputs := range map[string][]string{
			"beside another file": {working, fault},
			"gzipped":             {working, gzipped(fault)},
			"appended to UTF-8":   {strings.Repeat(working, 200) + fault},
		} {
			node := Must(conclude(inputs...)).Node
			Equal(t, "state, "+name, node.State, "unknown")
			Contains(t, "findings, "+name, fmt.Sprint(node.Findings), cause)
		}
		Equal(t, "state with a fault in the rest", Must(conclude(fault+"\n"+xid("", 48))).Node.State, "unhealthy")
	}
}

func TestEvidenceIsQuoted(t *testing.T) {
	r := Must(conclude(report, xid("[5.0] ", 48)+xid("[6.0] ", 48)+xid("[7.0] ", 48)))
	quoted := strings.Join(r.GPUs[0].Health.Findings[0].Lines, "\n") + "\n"
	Equal(t, "lines of the log", quoted, xid("[5.0] ", 48)+xid("[7.0] ", 48))
	Equal(t, "lines of the report", fmt.Sprint(r.GPUs[1].Health.Findings[0].Lines), "[Pending : Yes]")
}

func TestThirdFaultInALog(t *testing.T) {
	var log string
	for day := 1; day < 7; day += 2 {
		log += xid(syslog(day), 79) + syslog(day+1) + "Linux version 6.8.0\n"
	}
	Equal(t, "action", Must(conclude(log)).Node.Action, "inspect_hardware")
}

func TestStormHidesNothing(t *testing.T) {
	r := Must(conclude(xid("", 79) + strings.Repeat(xid("", 45), 10_000)))
	Equal(t, "result", describe(r, nil), "unhealthy; pci:0000:21:00.0 unhealthy xid_79; 101 events")
	Equal(t, "omitted", r.EventsOmitted, 9900)
}

func FuzzRead(f *testing.F) {
	f.Add(report + xid(syslog(1), 79) + "-- Reboot --\n")
	f.Add("> <nvidia_smi_log><gpu id=\"0000:21:00.0\"></gpu></nvidia_smi_log>\n" + xid("", 154))
	for _, s := range samples("logs", "pastes") {
		f.Add(s.text)
	}
	f.Add(prefix(report, "n1: ") + prefix(xid("[5.0] ", 79), "n2: "))
	f.Fuzz(func(t *testing.T, input string) {
		r, err := conclude(input)
		if err != nil {
			return
		}
		Must(json.Marshal(r))
		for _, node := range append(r.Nodes, r) {
			for _, g := range node.GPUs {
				NotEqual(t, "state of "+g.UUID, g.Health.State, "")
				if r.Node.State.Compare(g.Health.State) < 0 {
					t.Errorf("the verdict is %s, though %s is %s", r.Node.State, g.UUID, g.Health.State)
				}
			}
		}
	})
}

// repeated gives a block of text again and again, and notes the most memory that the process has had.
type repeated struct {
	block []byte
	at    int
	peak  uint64
}

func (r *repeated) Read(p []byte) (int, error) {
	if r.at == 0 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		r.peak = max(r.peak, stats.Sys-stats.HeapReleased)
	}
	n := copy(p, r.block[r.at:])
	r.at = (r.at + n) % len(r.block)
	return n, nil
}

// BenchmarkReport reads a full report of one GPU, in each of its forms.
func BenchmarkReport(b *testing.B) {
	for _, form := range []string{"txt", "xml"} {
		b.Run(form, func(b *testing.B) {
			text := string(Must(os.ReadFile("../../collector/smi/testdata/h200-610." + form)))
			for b.Loop() {
				Equal(b, "GPUs", len(Must(conclude(text)).GPUs), 1)
			}
		})
	}
}

// BenchmarkLog reads 1 GB of syslog in which one line in a hundred is an Xid, and 50 MB of nothing but Xids.
func BenchmarkLog(b *testing.B) {
	const other = "Feb  3 04:05:06 node7 systemd[1]: Started session-4711.scope - Session 4711 of User ops.\n"
	for _, c := range []struct{ others, size int }{{others: 99, size: 1e9}, {others: 0, size: 50e6}} {
		b.Run(fmt.Sprint("xids=1in", c.others+1), func(b *testing.B) {
			lines := strings.Repeat(other, c.others) + xid("Feb  3 04:05:06 node7 kernel: [512.003300] ", 45)
			input := &repeated{block: []byte(strings.Repeat(lines, 2<<20/len(lines)))}
			b.SetBytes(int64(c.size))
			for b.Loop() {
				var found Case
				found.Read("log", io.LimitReader(input, int64(c.size)))
				AtLeast(b, "events", len(Must(found.Conclude()).Events), 100)
			}
			b.ReportMetric(float64(input.peak)/(1<<20), "MiB")
		})
	}
}
