//go:build linux && cgo

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/gputl/gputl/internal/base/statedir"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// Each of these is one step of Starlark, which nothing can interrupt.
const (
	takesAllMemory = "[0] * 500000000"
	neverEnds      = "[[[[0] * 999] * 999] * 999] * 999 == [[[[0] * 999] * 999] * 999] * 999"
)

const soundRules = `
pool("sound", admit = lambda gpu: gpu.index == 1)
health_check("sound_check", lambda gpu: degraded("as asked") if gpu.index == 1 else None)
`

// startWithPolicy starts a daemon with two simulated GPUs, and returns it with the flag by which gputl reaches it.
func startWithPolicy(t *testing.T, dir string) (*Daemon, string) {
	state := statedir.Dir(ShortTempDir(t))
	d := start(t, "--source=sim", "--sim.gpus=H100+idle:2", "--state.dir="+string(state), "--policy.dir="+dir)
	return d, "--server=" + state.Socket()
}

func awaitOneChild(t *testing.T, d *Daemon) int {
	t.Helper()
	var children []int
	Eventually(t, "gputld has one child", func() bool {
		children = ChildrenOf(d.Cmd.Process.Pid)
		return len(children) == 1
	})
	return children[0]
}

func awaitEnd(t *testing.T, pid int) {
	t.Helper()
	Eventually(t, "the child has ended", func() bool {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return true
		}
		stat, err := process.Stat()
		return err != nil || stat.State == "Z"
	})
}

func TestARuleThatRunsAwayOnLiveDataIsQuarantined(t *testing.T) {
	t.Parallel()
	for reason, expression := range map[string]string{"too much memory": takesAllMemory, "too long": neverEnds} {
		t.Run(reason, func(t *testing.T) {
			dir := t.TempDir()
			WriteFile(dir, "a.gsky", "health_check('bad', lambda gpu: ("+expression+") if gpu.name else None)")
			WriteFile(dir, "b.gsky", soundRules)
			d, server := startWithPolicy(t, dir)
			d.Await(t, "gpu_policy_eligible pool=sound", 0, 1)
			first := awaitOneChild(t, d)

			gputl(t, server, "register", "0", "--name=trigger")
			wantLogged := "bad: it takes " + reason
			Eventually(t, "the rule is logged", func() bool { return strings.Contains(d.Log(), wantLogged) })
			awaitEnd(t, first)
			Contains(t, "status", gputl(t, server, "status"), "The rule bad fails")
			d.Await(t, "gpu_health_finding check=sound_check gpu=1", 1)
			d.Await(t, "gpu_policy_eligible pool=sound", 0, 1)
			second := awaitOneChild(t, d)

			gputl(t, server, "sim", "fault", "1", "xid:79")
			d.Await(t, "gpu_node_health_state state=unhealthy", 1)
			d.Await(t, "gpu_policy_eligible pool=sound", 0, 0)
			Equal(t, "the child after more evaluations", awaitOneChild(t, d), second)
		})
	}
}

func TestAFileThatRunsAwayKeepsTheOldPolicy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	WriteFile(dir, "a.gsky", soundRules)
	d, server := startWithPolicy(t, dir)
	d.Await(t, "gpu_policy_eligible pool=sound", 0, 1)
	first := awaitOneChild(t, d)

	WriteFile(dir, "lib/big.gsky", "y = 1\nx = "+takesAllMemory)
	WriteFile(dir, "b.gsky", "load('lib/big.gsky', 'x')")
	d.Await(t, "gpu_policy_last_reload_successful", 0).Want(t, "gpu_policy_eligible pool=sound", 0, 1)
	Contains(t, "status", gputl(t, server, "status", "-o", "json"), "big.gsky:2:1: it takes too much memory")
	Equal(t, "the child", awaitOneChild(t, d), first)

	WriteFile(dir, "lib/big.gsky", "x = 1")
	d.Await(t, "gpu_policy_last_reload_successful", 1)
	awaitEnd(t, first)
	second := awaitOneChild(t, d)
	d.Kill()
	awaitEnd(t, second)
}

func TestThereIsAChildOnlyWhileAPolicyHasFunctions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	d, _ := startWithPolicy(t, dir)
	hasNoChild := func() bool { return len(ChildrenOf(d.Cmd.Process.Pid)) == 0 }
	DeepEqual(t, "children with an empty folder", ChildrenOf(d.Cmd.Process.Pid), nil)

	WriteFile(dir, "a.gsky", soundRules)
	d.Await(t, "gpu_policy_eligible pool=sound", 0, 1)
	awaitOneChild(t, d)

	WriteFile(dir, "a.gsky", "pool('plain')")
	d.Await(t, "gpu_policy_eligible pool=plain", 1, 1)
	Eventually(t, "gputld has no child", hasNoChild)
}

func TestAKilledOrFrozenChildIsReplacedAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	WriteFile(dir, "a.gsky", soundRules)
	installed := filepath.Join(t.TempDir(), "gputld")
	Check(exec.Command("cp", Must(os.Executable()), installed).Run())
	state := statedir.Dir(ShortTempDir(t))
	cmd := command(t, "--source=sim", "--sim.gpus=H100+idle:2", "--state.dir="+string(state), "--policy.dir="+dir)
	cmd.Path = installed
	d := StartDaemon(t, cmd)
	d.Await(t, "gpu_policy_eligible pool=sound", 0, 1)

	// The new child must run the old executable and the policy in force, whatever is on the disk.
	Check(os.Remove(installed))
	Check(os.RemoveAll(dir))
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		lost := awaitOneChild(t, d)
		Check(syscall.Kill(lost, signal))
		// Each change of a registration causes an evaluation.
		gputl(t, "--server="+state.Socket(), "register", "0", "--name=first")
		awaitEnd(t, lost)
		gputl(t, "--server="+state.Socket(), "register", "0", "--name=second")
		NotEqual(t, "the child", awaitOneChild(t, d), lost)
		d.Await(t, "gpu_policy_eligible pool=sound", 0, 1)
	}

	last := awaitOneChild(t, d)
	Equal(t, "exit status", d.Stop(t), 0)
	awaitEnd(t, last)
}

func TestCommandsRefuseAPolicyThatRunsAway(t *testing.T) {
	t.Parallel()
	const tests = "def test_rule(): judge(fake_gpu())\ndef test_other(): pass\n"
	bigFile := "\nx = " + takesAllMemory
	bigRule := "advice('bad', lambda gpu: " + takesAllMemory + ")"
	endlessRule := "health_check('bad', lambda gpu: " + neverEnds + ")"
	for _, c := range []struct {
		command, policy string
		status          int
		want            string
	}{
		{"check", bigFile, 1, "a.gsky:2:1: it takes too much memory"},
		{"check", bigRule, 1, "a.gsky:1:7: bad: it takes too much memory"},
		{"check", endlessRule, 1, "a.gsky:1:13: bad: it takes too long"},
		{"test", bigFile, 1, "a.gsky:2:1: it takes too much memory"},
		{"test", bigRule, 1, "1 failed, 1 passed"},
		{"pools --sim.gpus=H100", bigRule + soundRules, 0, "The rule bad fails"},
	} {
		dir := t.TempDir()
		WriteFile(dir, "a.gsky", c.policy)
		WriteFile(dir, "a_test.gsky", tests)
		cmd := gputlCommand(t, append(strings.Fields("policy "+c.command), dir)...)
		output, _ := cmd.CombinedOutput() // The status is compared below.
		Contains(t, c.command+" of "+c.policy, string(output), c.want)
		Equal(t, "the status of "+c.command+" of "+c.policy, cmd.ProcessState.ExitCode(), c.status)
	}
}
