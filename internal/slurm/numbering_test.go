package slurm

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

const gpuLine = "Name=gpu File=/dev/nvidia"

// useGresConf gives the node a gres.conf, in which DIR is its folder, and files to include. It returns a function
// that gives the warnings so far.
func (n *node) useGresConf(conf string) (warnings func() string) {
	dir := n.TempDir()
	for name, text := range map[string]string{
		"gres.conf":     strings.ReplaceAll(conf, "DIR", dir),
		"two.conf":      gpuLine + "2",
		"nvml.conf":     "AutoDetect=nvml\n",
		"both.conf":     gpuLine + "6\n",
		"d/both.conf":   gpuLine + "7\n",
		"d/five.conf":   gpuLine + "5\n",
		"d/old.conf":    "Include five.conf\n",
		"d/new.conf":    "Include two.conf\n",
		"d/unsure.conf": "Include both.conf\n",
		"d/loop.conf":   "\nInclude ../gres.conf\n",
		"d/bad.conf":    "\n\nName=gpu /dev/nvidia0\n",

		"driver/nvidia-caps/mig-minors": "config 1\ngpu0/gi2/access 21\ngpu0/gi2/ci0/access 22\ngpu1/gi1/access 147\n",
	} {
		WriteFile(dir, name, text)
	}
	n.GPUOrder = OrderAuto
	n.Procfs = dir
	n.env["SLURM_CONF"] = filepath.Join(dir, "slurm.conf")
	var all []string
	n.Warn = func(err error) { all = append(all, err.Error()) }
	return func() string {
		return strings.ReplaceAll(filepath.ToSlash(strings.Join(all, "\n")), filepath.ToSlash(dir)+"/", "")
	}
}

func TestGresConf(t *testing.T) {
	const twoAndFive = "[nvidia2 nvidia5]"
	const multiple = "Name=gpu MultipleFiles="
	for _, c := range []struct{ name, conf, want string }{
		{"continued in a list", gpuLine + "2,\\\n/dev/nvidia5\n", twoAndFive},
		{"continued in a range", gpuLine + "[2,\\\n5]\n", twoAndFive},
		{"continued before CRLF", "Name=gpu \\\r\n File=/dev/nvidia[2,5]\r\n", twoAndFive},
		{"continued before spaces", "Name=gpu \\ \t\n File=/dev/nvidia[2,5]\n", twoAndFive},
		{"continued before a comment", "Name=gpu \\ # Two\n File=/dev/nvidia[2,5]\n", twoAndFive},
		{"continued at the end", gpuLine + "[2,5] \\", twoAndFive},
		{"backslash in a comment", "# Ours \\\n" + gpuLine + "[2,5]\n", twoAndFive},
		{"escaped backslash", gpuLine + "2 Type=a\\\\\n" + gpuLine + "5 Type=a\\\\\n", twoAndFive},
		{"escaped hash", `Name=gpu Type=a\#b File=/dev/nvidia[2,5]`, twoAndFive},
		{"quoted list", `Name="gpu" File="/dev/nvidia2, /dev/nvidia5"`, twoAndFive},
		{"NUL", gpuLine + "[2,5]\n\x00" + gpuLine + "6", twoAndFive},
		{"key of a later Slurm", gpuLine + "[2,5] Future=1", twoAndFive},
		{"NodeName comes last", "NodeName=n0 " + gpuLine + "5\n" + gpuLine + "2", twoAndFive},
		{"bad list of nodes", "NodeName=n[3-0] " + gpuLine + "6\nNodeName=n0 " + gpuLine + "[2,5]", twoAndFive},
		{"AutoDetect with no NodeName", gpuLine + "[5,2] AutoDetect=nvidia", "[nvidia5 nvidia2]"},
		{"another vendor's GPU", "Name=gpu File=/dev/dri/card0\n" + gpuLine + "5", "[slurm:0 nvidia5]"},

		{
			"MultipleFiles",
			multiple + "/dev/nvidia2,/dev/dri/card0\n" + multiple + "/dev/dri/card1,/dev/nvidia5",
			twoAndFive,
		},
		{"two GPUs as one", multiple + "/dev/nvidia[2-3]\n" + gpuLine + "5", "[nvidia2 nvidia3 nvidia5]"},
		{
			"MIG",
			multiple + "/dev/nvidia0,/dev/nvidia-caps/nvidia-cap[21-22]\n" + gpuLine + "5",
			"[nvidia0/gi2 nvidia5]",
		},

		{"Include", "Include two.conf\n" + gpuLine + "5", twoAndFive},
		{"Include as typed", gpuLine + "2\r\ninclude\td/five.conf # More\r\n", twoAndFive},
		{"absolute Include", "Include DIR/two.conf\nInclude DIR/d/five.conf", twoAndFive},
		{"nested Include of either version", "Include d/new.conf\nInclude d/old.conf", twoAndFive},
		{"included twice", "Include nvml.conf\nInclude nvml.conf", "[0 1]"},
		{"Include of a pattern", "Include d/*.conf\n" + gpuLine + "[2,5]", twoAndFive},
	} {
		onOneNode(t, func(n *node) {
			warnings := n.useGresConf(c.conf)
			n.env["SLURM_JOB_GPUS"] = "0,1"
			Equal(t, c.name, fmt.Sprint(n.devices(n.Context())), c.want)
			Equal(t, c.name+": warnings", warnings(), "")
		})
	}
}

func TestGresConfIsNotGuessedAt(t *testing.T) {
	for _, c := range []struct{ conf, want string }{
		{"\nInclude none.conf", "gres.conf:2: open none.conf: "},
		{"Include d/loop.conf", "gres.conf:1: d/loop.conf:2: gres.conf includes itself"},
		{"Include %c.conf", "gres.conf:1: an Include can have %c only in slurm.conf"},
		{
			"Include d/unsure.conf",
			"d/unsure.conf:1: the Include means d/both.conf up to Slurm 22.05 and both.conf after it",
		},
		{"Include d/bad.conf", `d/bad.conf:3: "/dev/nvidia0" is not of the form Key=value`},
		{"  Include two.conf", `gres.conf:1: "Include two.conf" is not of the form`},
		{gpuLine + "2,\\\n  /dev/nvidia5", `gres.conf:1: "/dev/nvidia5" is not of the form`},
		{"Name=gpu \\\n# Two\nFile=/dev/nvidia2", "gres.conf:3: a line must start with"},
		{gpuLine + "2 NodeName=n1", "gres.conf:1: a line must start with"},
		{gpuLine + "[5-2]", `has the bad range "5-2"`},
		{gpuLine + "[2-5", "has an unmatched bracket"},
		{gpuLine + "[0-999][0-999]", "has over 131072 names"},
		{gpuLine + "2 MultipleFiles=/dev/nvidia[3-4]", "both File and MultipleFiles"},
		{
			"AutoDetect=nvml\nName=gpu MultipleFiles=/dev/nvidia2,/dev/dri/card0",
			"gres.conf has AutoDetect together with",
		},
	} {
		onOneNode(t, func(n *node) {
			warnings := n.useGresConf(c.conf)
			n.env["CUDA_VISIBLE_DEVICES"] = "GPU-a"
			Equal(t, c.conf+": by UUID", fmt.Sprint(n.devices(n.Context()))+warnings(), "[GPU-a]")

			delete(n.env, "CUDA_VISIBLE_DEVICES")
			Equal(t, c.conf, fmt.Sprint(n.devices(n.Context())), "[slurm:0]")
			Contains(t, c.conf+": warnings", warnings(), c.want)
			_, refuse, err := n.Prolog(n.Context())
			Equal(t, c.conf+": the prolog's error", err, nil)
			Equal(t, c.conf+": the job is refused", refuse, false)
		})
	}
}

func TestGresConfWithoutThisNode(t *testing.T) {
	for conf, warns := range map[string]bool{
		"":                                      true,
		"NodeName=n1 " + gpuLine + "2":          true,
		"# CR ends no line\r" + gpuLine + "2\r": true,
		"AutoDetect=nvidia":                     false,
	} {
		onOneNode(t, func(n *node) {
			warnings := n.useGresConf(conf)
			Equal(t, conf, fmt.Sprint(n.devices(n.Context())), "[nvidia0]")
			if warns {
				Matches(t, conf+": warnings", warnings(), `^gres\.conf lists no GPU for node n0`)
			} else {
				Equal(t, conf+": warnings", warnings(), "")
			}
		})
	}
}

func TestPrologChecksTheGPUOfAMIGInstance(t *testing.T) {
	for _, c := range []struct{ capabilities, want, warnings string }{
		{"[21-22]", "[nvidia0/gi2]", `^$`},
		{"[30-31]", "[nvidia0]", `^cannot tell which MIG instance the job has`},
	} {
		onOneNode(t, func(n *node) {
			files := "/dev/nvidia0,/dev/nvidia-caps/nvidia-cap" + c.capabilities
			warnings := n.useGresConf("Name=gpu MultipleFiles=" + files)
			Equal(t, "devices", fmt.Sprint(n.devices(n.Context())), c.want)
			Matches(t, "warnings", warnings(), c.warnings)

			n.failGPU(1, "xid", "xid_79") // Its minor is 0.
			_, refuse, _ := n.Prolog(n.Context())
			Equal(t, "the job is refused", refuse, true)
		})
	}
}
