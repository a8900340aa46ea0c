package diagnose

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

func describeNodes(inputs ...string) string {
	r := Must(conclude(inputs...))
	parts := []string{string(r.Node.State)}
	for _, node := range r.Nodes {
		parts = append(parts, node.Hostname+" "+verdictOf(node.GPUList))
	}
	return strings.Join(parts, "; ")
}

// interleave gives the lines of two nodes as pdsh does.
func interleave(a, b string) string {
	out := ""
	first, second := strings.SplitAfter(a, "\n"), strings.SplitAfter(b, "\n")
	for i := range first {
		out += first[i] + second[i]
	}
	return out
}

func TestEachNodeHasItsOwnVerdict(t *testing.T) {
	const (
		rule = "---------------\n"
		load = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.65.06\n"
	)
	good := strings.NewReplacer("Yes", "No", "GPU-", "GPU-0").Replace(report)
	host := func(name string) string { return "Feb  3 04:05:06 " + name + " kernel: " }
	for want, cases := range map[string][][]string{
		"degraded; n2 degraded reset_gpu remap_pending; n1 healthy none": {
			{interleave(prefix(good, "n1: "), prefix(report, "n2: "))},
			{prefix(good, "n1.example.org: "), prefix(report, "n2: ")},
			{rule + "n1 (1)\n" + rule + good + rule + "n2\n" + rule + report},
			{"=== n1 ===\n" + good + "=== n2 ===\n" + report},
			{"ops@n1:~$ nvidia-smi -q\n" + good + "[ops@n2 ~]$ nvidia-smi -q\n" + report},
			{"n1.txt:7:    Remapped Rows\nn1.txt-8-        Pending : No\n" +
				"out/n2.txt:7:    Remapped Rows\nout/n2.txt-8-        Pending : Yes\n"},
			{"n1 | CHANGED | rc=0 >>\n" + good + "n2 | CHANGED | rc=0 >>\n" + report},
			{"$ pdsh -a nvidia-smi --query-remapped-rows=gpu_bus_id,remapped_rows.pending " +
				"--format=csv,noheader\nn1: 0000:21:00.0, 0\nn2: 0000:21:00.0, 1\n"},
		},
		"degraded; task 10 degraded reset_gpu remap_pending; task 0 healthy none": {
			{prefix(good, " 0: ") + prefix(report, "10: ")},
		},
		"unhealthy; n1 unhealthy reboot_node xid_79; n2 healthy none": {
			{xid(host("n1"), 79) + host("n2") + load},
			{xid("n1: [5.0] ", 79) + "n2: [6.0] " + load},
			{xid(host("n1"), 79), prefix(good, "n2: ")},
			{`{"result": [{"stream": {"host": "n1"}, "values": [["1", "NVRM: Xid (PCI:0000:21:00): 79, text"]]},` +
				`{"stream": {"host": "n2"}, "values": [["2", "NVRM: loading NVIDIA UNIX"]]}]}`},
			{"{\n  \"result\": [{\"stream\": {\"host\": \"n1\"}, \"values\": [[\"1\",\n" +
				" \"NVRM: Xid (PCI:0000:21:00): 79, text\"]]},\n" +
				"  {\"stream\": {\"host\": \"n2\"}, \"values\": [[\"2\", \"NVRM: loading NVIDIA UNIX\"]]}]" +
				"\n}\n"},
		},
		"unknown; n2 unknown none unreadable; n1 healthy none": {
			{prefix(good, "n1: ") + "n2: ssh: connect to host n2 port 22: No route to host\n"},
			{prefix(good, "n1: ") + "srun: error: Node failure on n2\n"},
			{prefix(good, "n1: ") + "pdsh@login: n2: ssh exited with exit code 255\n"},
			{prefix(good, "n1: ") + "n2: bash: nvidia-smi: command not found\n"},
		},
		"degraded; n3 degraded reset_gpu remap_pending; n[1-2] healthy none": {
			{prefix(good, "n[1-2]: ") + prefix(report, "n3: ")},
		},
		// These are of one machine.
		"degraded": {{"7:    Remapped Rows\n8-        Pending : Yes\n9-        Remapping Failure Occurred : No\n"}},
		"unhealthy": {
			{prefix(good, "n1: "), xid(host("n1.example.org"), 79)},
			{good, xid("Note: ", 13) + xid("dmesg: [5.0] ", 79) + xid(host("n1"), 13)},
		},
	} {
		for _, inputs := range cases {
			Equal(t, fmt.Sprintf("%.200q", inputs), describeNodes(inputs...), want)
		}
	}
}

func TestExpectedGPUs(t *testing.T) {
	const list = "GPU 0: NVIDIA L40S (UUID: GPU-...)\nGPU 1: NVIDIA L40S (UUID: GPU-...)\n"
	const withOmission = "GPU 0: NVIDIA L40S (UUID: GPU-...)\n[...]\nGPU 7: NVIDIA L40S (UUID: GPU-...)\n"
	for _, c := range []struct {
		input    string
		expected int
		want     string
	}{
		{list, 2, "healthy none"},
		{list, 1, "healthy none"},
		{list, 3, "unhealthy reboot_node too_few_gpus"},
		{"No devices were found\n", 1, "unhealthy reboot_node no_gpus too_few_gpus"},
		{"Attached GPUs : 8\nGPU 0000:21:00.0\n  Fan Speed : 1 %\n", 8, "healthy none"},
		{withOmission, 8, "unknown none not_counted"},
		{xid("", 13), 8, "unknown none not_counted"},
		{prefix(list, "n1: ") + "n2: GPU 0: NVIDIA L40S (UUID: GPU-...)\n", 2, "unhealthy reboot_node too_few_gpus"},
	} {
		found := Case{ExpectedGPUs: c.expected}
		found.Read("file", strings.NewReader(c.input))
		Equal(t, fmt.Sprint(c.expected, " ", c.input), verdictOf(Must(found.Conclude()).GPUList), c.want)
	}
}

func TestNotesSayWhatWasAndWasNotRead(t *testing.T) {
	var c Case
	c.Read("part.txt", strings.NewReader("Remapped Rows\n  Remapping Failure Occurred : No\n"))
	c.Read("lspci.txt", strings.NewReader("21:00.0 3D controller\n"))
	c.Read("kern.log", strings.NewReader("[1.0] eth0: up\n[2.0] NVRM: newFunction: new words\n"))
	notes := strings.Join(Must(c.Conclude()).Notes, "\n")
	Contains(t, "notes", notes,
		"part.txt: read output of nvidia-smi.", "lspci.txt: nothing in it was recognised",
		"kern.log: read 1 log line about GPUs, and passed over 1 other line.", `such as "NVRM: newFunction: new words"`,
		"could not be checked on every GPU: the driver's requests for a reset, ECC errors, temperature limits",
	)
}

func TestEveryLineOfNvidiaSMIIsCountedAsItsOwn(t *testing.T) {
	const table = `Tue Feb  3 04:05:06 2026
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 580.65.06    Driver Version: 580.65.06    CUDA Version: 13.0     |
|===============================+======================+======================|
|   0  NVIDIA A10          On   | 00000000:21:00.0 Off |                    0 |
|  0%   40C    P8    20W / 150W |      0MiB / 23028MiB |      0%      Default |
+-------------------------------+----------------------+----------------------+
`
	const xml = `<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v13.dtd">
<nvidia_smi_log>
	<gpu id="00000000:21:00.0"><product_name>NVIDIA A10</product_name></gpu>
</nvidia_smi_log>
`
	for _, output := range []string{table, xml, table + table, prefix(table, "n1: "), prefix(xml, "n1: ")} {
		Equal(t, "note on\n"+output, Must(conclude(output)).Notes[0], "Read output of nvidia-smi.")
		withProse := Must(conclude("Hello,\n" + output))
		Contains(t, "note with a line of prose", withProse.Notes[0], "passed over 1 other line")
	}
	_, err := conclude("Tue Feb  3 04:05:06 2026\n" + `<?xml version="1.0" ?>`)
	ErrorIs(t, "error for those lines alone", err, ErrNothing)
}

func TestReportPastTheLimitIsNotCalledCutShort(t *testing.T) {
	var c Case
	field := "        Some Field : " + strings.Repeat("1", 1000) + "\n"
	c.Read("file", strings.NewReader(report[:400]+"\n"+strings.Repeat(field, 9000)))
	message := Must(c.Conclude()).Node.Findings[0].Message
	Contains(t, "message", message, "over the limit of 8 MiB")
}

func TestManyMinorKindsDoNotPushOutTheGravest(t *testing.T) {
	log := xid("", 79)
	for code := 200; code < 900; code++ {
		log += xid("", code)
	}
	Equal(t, "action", Must(conclude(log)).Node.Action, "reboot_node")
}
