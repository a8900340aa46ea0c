//go:build linux && cgo

package main

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/gputl/gputl/internal/base/statedir"
	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestRegistrationsAndSettingsOutlastAKill(t *testing.T) {
	t.Parallel()
	state := statedir.Dir(ShortTempDir(t))
	policy := t.TempDir()
	WriteFile(policy, "a.gsky",
		`advice("cap", lambda gpu: recommend("cap", power_limit_watts = 300) if gpu.pool == "batch" else None)`)
	args := []string{"--state.dir=" + string(state), "--policy.dir=" + policy, "--policy.allow-apply"}
	socket := "--server=" + state.Socket()
	d, lib := startOnFake(t, args...)
	lib.GPU(2).SetAll(map[string]int64{"power.limit": 650000, "field.190": 650000})
	gputl(t, socket, "register", "2", "--name=kept", "--pool=batch")
	d.Await(t, "gpu_policy_advice gpu=2", 1)
	gputl(t, socket, "optimize", "--apply")
	Equal(t, "limit", lib.GPU(2).Get("power.limit"), 300000)
	d.Kill()

	// The GPU comes back under another index.
	lib.GPU(2).SetText("uuid", fakenvml.UUID(5))
	lib.GPU(5).SetText("uuid", fakenvml.UUID(2))
	lib.GPU(5).SetAll(map[string]int64{"power.limit": 300000, "field.190": 300000})
	d = start(t, append(args, "--nvml.library="+lib.Path)...)
	d.Await(t, "gpu_registration_info gpu=5 name=kept pool=batch", 1)
	gputl(t, socket, "optimize", "--revert")
	Equal(t, "limit", lib.GPU(5).Get("power.limit"), 650000)
	Equal(t, "changes in all", lib.Count("nvmlDeviceSetPowerManagementLimit"), 2)
}

func TestHangupReloads(t *testing.T) {
	t.Parallel()
	policy := t.TempDir()
	WriteFile(policy, "a.gsky", "def spin(gpu):\n  while True: pass\nhealth_check('spin', spin)")
	d := start(t, "--source=sim", "--policy.dir="+policy)
	Check(d.Cmd.Process.Signal(syscall.SIGHUP))
	Eventually(t, "it has loaded twice", func() bool { return strings.Count(d.Log(), "loaded the policy") == 2 })
	d.Await(t, "gpu_node_health_state state=healthy", 1)
	// Which bound the loop passes first depends on the machine.
	overrun := regexp.MustCompile(`a.gsky:1:1: (too many steps|it takes too long)`)
	Eventually(t, "the loop is logged with its line", func() bool { return overrun.MatchString(d.Log()) })

	plain := start(t, "--source=sim")
	Check(plain.Cmd.Process.Signal(syscall.SIGHUP))
	plain.Await(t, "gpu_up gpu=0", 1).Want(t, "gpu_policy_last_reload_successful")
	Equal(t, "exit status", plain.Stop(t), 0)
}
