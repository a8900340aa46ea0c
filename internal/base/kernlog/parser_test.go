package kernlog_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/kernlog"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func read(lines ...string) (events []gpu.Event, tally kernlog.Tally) {
	p := kernlog.Parser{
		Now:  func() time.Time { return time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC) },
		Emit: func(e gpu.Event, _ kernlog.Stamp) { events = append(events, e) },
	}
	for _, line := range lines {
		p.Parse([]byte(line))
	}
	return events, p.Tally()
}

func parse(lines ...string) []gpu.Event {
	events, _ := read(lines...)
	return events
}

func describe(events []gpu.Event) string {
	var parts []string
	for _, e := range events {
		fields := fmt.Sprintln(e.Kind, e.Code, e.PCIBusID, e.GPUInstance, e.PID, e.Process, e.UUID)
		part := strings.Join(strings.Fields(fields), " ")
		if e.Repeat {
			part += " again"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

const fallen = "NVRM: Xid (PCI:0000:21:00): 79, GPU has fallen off the bus."

var messages = []struct{ text, want string }{
	{"NVRM: Xid (0000:21:00): 31, Ch 00000010", "xid 31 0000:21:00.0"},
	{fallen, "xid 79 0000:21:00.0"},
	{
		"NVRM: Xid (PCI:0000:21:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.",
		"xid 79 0000:21:00.0",
	},
	{"NVRM: Xid (PCI:0000:21:00.0): 43, pid=4100, name=train, Ch 00000008", "xid 43 0000:21:00.0 4100 train"},
	{
		"NVRM: Xid (PCI:0000:21:00 GPU-I:03 GPU-CI:01): 94, pid=4100, Contained: SM (0x1). RST: No, D-RST: No",
		"xid 94 0000:21:00.0 3 4100",
	},
	{
		"NVRM: Xid (PCI:0009:01:00): 145, RLW_RXPIPE Nonfatal XC0 i0 Link 07 (0x0407a0c2 0x00000008 0x00000001)",
		"xid 145 0009:01:00.0",
	},
	{
		"NVRM: Xid (PCI:0009:01:00): 154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)",
		"xid 154 0009:01:00.0",
	},
	{
		"NVRM: Xid (PCI:0000:21:00): 13, pid=7, name=NVRM: Xid (PCI:0000:22:00): 79, " +
			"GPU has fallen off the bus., Ch 8",
		"xid 13 0000:21:00.0 7 NVRM: Xid (PCI:0000:22:00): 79",
	},
	{"NVRM: GPU 0000:21:00.0: GPU has fallen off the bus.", "xid 79 0000:21:00.0"},
	{"NVRM: GPU 0000:21:00.0: RmInitAdapter failed! (0x62:0x40:1860)", "init_failed 0 0000:21:00.0"},
	{"NVRM: GPU at PCI:0000:21:00: GPU-11111111-2222-3333-4444-555555555555", ""},
	{"NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.54.15", "restart 0"},
	{
		"nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): 12028, Non-fatal, Link 20 egress non-posted PRIV error",
		"sxid 12028 0000:c1:00.0",
	},
	{"nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): 12028, Severity 0 Engine instance 20 Sub-engine instance 00", ""},
}

func TestEveryMessageBehindEveryPrefix(t *testing.T) {
	for prefix, want := range map[string]string{
		"4,812,5120033,-;":                                 "kernel",
		"4,812,5120033,-,caller=T1;":                       "kernel",
		"<4>[  512.003300] ":                               "kernel",
		"kern  :warn  : [  512.003300] ":                   "kernel",
		"kern  :warn  : 2026-02-03T04:05:06,000001+01:00 ": "kernel 02-03T03:05:06",
		"":                                  "log",
		"[512.0033] ":                       "log",
		"[  512.003300][ T4100] ":           "log",
		"[Tue Feb  3 04:05:06 2026] ":       "log 02-03T04:05:06",
		"2026-02-03T04:05:06,000001+00:00 ": "log 02-03T04:05:06",
		"Feb 03 04:05:06 node7 kernel: ":    "log 02-03T04:05:06",
		"Feb  3 04:05:06 node7 kernel: [  512.003300] ":               "log 02-03T04:05:06",
		"<4>Feb  3 04:05:06 node7 kernel: ":                           "log 02-03T04:05:06",
		"2026-02-03T04:05:06+0000 node7 kernel: ":                     "log 02-03T04:05:06",
		"Tue 2026-02-03 04:05:06 UTC node7 kernel: ":                  "log 02-03T04:05:06",
		"[  512.003300] node7 kernel: ":                               "log",
		"10.5.0.2: kern: warning: [2026-02-03T04:05:06.123456789Z]: ": "kernel 02-03T04:05:06",
		"févr. 03 04:05:06 node7 kernel: ":                            "log",
		"[  +0.000844] ":                                              "log",
		"node7: [Tue Feb  3 04:05:06 2026] ":                          "log 02-03T04:05:06",
		"/var/log/syslog:Feb  3 04:05:06 node7 kernel: [512.0] ":      "log 02-03T04:05:06",
		`It failed again, with `:                                      "log",
	} {
		for _, message := range messages {
			events := parse(prefix + message.text + "\r")
			Equal(t, prefix+message.text, describe(events), message.want)
			for _, e := range events {
				got := string(e.Origin)
				if !e.Time.IsZero() {
					got += e.Time.UTC().Format(" 01-02T15:04:05")
				}
				Equal(t, "origin and time of "+prefix, got, want)
			}
		}
	}
}

func TestLinesThatAreNotTheKernelsOwn(t *testing.T) {
	for _, prefix := range []string{
		"12,812,5120033,-;", "<12>[  512.003300] ", "user  :warn  : [  512.003300] ",
		"10.5.0.2: user: warning: [2026-02-03T04:05:06Z]: ", "févr. 03 04:05:06 node7 mallory: ",
		"12,812,5120033,-;4,1,1,-;", "12,812,5120033,-;kern  :warn  : ",
		"Feb  3 04:05:06 node7 mallory: ", "Feb  3 04:05:06 node7 mallory[41]: kernel: ",
		"2026-02-03T04:05:06+0000 node7 sh[41]: 4,1,1,-;",
		`4,812,5120033,-;audit: apparmor="DENIED" name="/tmp/`, `[  512.003300] EXT4-fs error: `,
		"Feb  3 04:05:06 node7 kernel: traps: ",
	} {
		for _, message := range []string{fallen, "Linux version 6.8.0", "[    0.000000] Booting"} {
			Equal(t, prefix+message, describe(parse(prefix+message)), "")
		}
	}
}

func TestOneFallHasSeveralLines(t *testing.T) {
	const bare, xid = "NVRM: GPU 0000:21:00.0: GPU has fallen off the bus.", "xid 79 0000:21:00.0"
	for want, cases := range map[string][][]string{
		xid: {
			{fallen, bare, bare},
		},
		xid + "; init_failed 0 0000:21:00.0": {
			{
				"[1.0] NVRM: The NVIDIA GPU 0000:21:00.0",
				"     NVRM: (PCI ID: 10de:2330) installed in this system has",
				"     NVRM: fallen off the bus and is not responding to commands.",
			},
			{
				`3,1,1,-;NVRM: The NVIDIA GPU 0000:21:00.0\x0aNVRM: (PCI ID: 10de:2330) installed in this system has` +
					`\x0aNVRM: fallen off the bus and is not responding`,
			},
		},
		xid + "; " + xid + " again": {{bare, fallen}},
		xid + "; " + xid:            {{"[1.0] " + fallen, "[500.0] " + bare}},
		xid + "; restart 0; " + xid: {
			{fallen, "[    0.000000] Command line: ro", bare},
			{fallen, "-- Reboot --", bare},
			{fallen, "6,1,0,-;Linux version 6.8", bare},
		},
		xid + " GPU-11111111-2222-3333-4444-555555555555": {
			{"NVRM: GPU at PCI:0000:21:00: GPU-11111111-2222-3333-4444-555555555555", fallen},
		},
		"": {{"We run Linux version 6.8.", "Linux version 6.8.0 (buildd@host)", "[   10.000000] eth0: up"}},
	} {
		for _, lines := range cases {
			Equal(t, fmt.Sprint(lines), describe(parse(lines...)), want)
		}
	}
}

func TestDateWithNoYearIsNotInTheFuture(t *testing.T) {
	Equal(t, "year", parse("Dec 31 23:59:59 node7 kernel: " + fallen)[0].Time.Year(), 2025)
}

func TestLinesInAnyPieces(t *testing.T) {
	text := "a\n\n" + strings.Repeat("x", kernlog.MaxLine+5) + "\nlast"
	for _, size := range []int{1, 3, 1021, 4096, kernlog.MaxLine} {
		var lines kernlog.Lines
		var got []int
		each := func(line []byte) { got = append(got, len(line)) }
		for rest := []byte(text); len(rest) > 0; rest = rest[min(size, len(rest)):] {
			lines.Feed(rest[:min(size, len(rest))], each)
		}
		lines.Flush(each)
		DeepEqual(t, "lengths", got, []int{1, 0, kernlog.MaxLine, 4})
		Equal(t, "lines that were cut", lines.Cut, 1)
		Equal(t, "offset", lines.Offset, int64(len(text)))
	}
}

func FuzzParse(f *testing.F) {
	for _, message := range messages {
		f.Add("4,812,5120033,-;" + message.text)
		f.Add("Feb  3 04:05:06 node7 kernel: [  512.003300] " + message.text)
	}
	f.Add("2026-02-03T04:05:06+24:00 node7 kernel: " + fallen)
	f.Fuzz(func(t *testing.T, line string) {
		for _, e := range parse(line, line) {
			needsAddress := e.PCIBusID != "" || e.Kind == gpu.EventXid || e.Kind == gpu.EventInitFailed
			if _, valid := gpu.ParsePCIBusID(e.PCIBusID); needsAddress && !valid {
				t.Errorf("an event of the kind %s has the address %q", e.Kind, e.PCIBusID)
			}
			if e.Kind == gpu.EventRestart {
				Equal(t, "the address of a restart", e.PCIBusID, "")
			}
			Must(e.Time.MarshalJSON())
			text := e.Line + e.Process + e.Detail
			Equal(t, "the event's text", text, strings.ToValidUTF8(text, ""))
		}
		// Whatever user space writes to the kernel's log, and whatever a syslog daemon is sent.
		Equal(t, "events from user space", describe(parse("12,1,1,-;"+line)), "")
		for _, e := range parse("Feb  3 04:05:06 node7 " + line) {
			Equal(t, "origin", e.Origin, gpu.OriginLog)
		}
	})
}

func TestCrashOfAProgramWithAnOddNameIsNoBoot(t *testing.T) {
	for _, prefix := range []string{"6,900,5120033,-;", "[5.120033] ", "Feb  3 04:05:06 node7 kernel: "} {
		for _, name := range []string{"Linux version ", "Linux version 6", "[ 0.000000] ", "-- Reboot --"} {
			Equal(t, prefix+name, describe(parse(prefix+name+"[4242]: segfault at 0 ip 1 sp 2 error 4")), "")
		}
	}
}

func TestWorkaroundAtStartUpIsUnderstoodButShowsNothing(t *testing.T) {
	const line = "[    2.000001] NVRM: gpuClearFbhubPoisonIntrForBug2924523_GA100: " +
		"FBHUB Interrupt detected. Clearing it."
	events, tally := read(line)
	Equal(t, "events", describe(events), "")
	DeepEqual(t, "tally", tally, kernlog.Tally{Understood: 1})
}
