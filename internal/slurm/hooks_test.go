package slurm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func story(t *testing.T, test func(*node)) {
	synctest.Test(t, func(t *testing.T) { test(newCluster(10, 0).node(t, 0)) })
}

const xid48 = "gputl: GPU 1 xid_48 (reset_gpu)"

func TestDrainAndResume(t *testing.T) {
	story(t, func(n *node) {
		n.slurmNode().Comment = "rack 4"
		n.check(None, "")
		n.condemn(1, "xid", "xid_48")
		n.DryRun = true
		n.check(Drain, "")
		Equal(t, "updates in a dry run", n.cluster.updates, 0)
		n.DryRun = false
		n.check(Drain, xid48)
		Equal(t, "comment", n.slurmNode().Comment, "rack 4")
		n.check(None, xid48)
		n.condemn(0, "ecc", "uncorrected")
		const both = "gputl: GPU 0 uncorrected (reset_gpu), GPU 1 xid_48 (reset_gpu)"
		n.check(Drain, both)

		for _, doubt := range []func(){
			func() { n.list.Driver.Paused = true }, func() { n.list.Node.State = health.Unknown }, func() { n.list.StoreError = "corrupt" },
		} {
			n.heal()
			doubt()
			n.check(None, both)
		}
		n.heal()
		n.dead = true
		n.check("", both)
		n.dead = false
		n.check(Resume, "")

		time.Sleep(25 * time.Hour)
		n.condemn(1, "xid", "xid_48")
		n.check(Drain, xid48)
		n.heal()
		n.check(Resume, "")
		time.Sleep(23 * time.Hour)
		n.condemn(1, "xid", "xid_48")
		n.check(Drain, xid48+byHand)
		n.check(None, xid48+byHand)
		n.heal()
		time.Sleep(48 * time.Hour)
		n.check(None, xid48+byHand)
	})
}

func TestSomeoneElsesDrainStays(t *testing.T) {
	for _, state := range []string{"drain", "down", "fail"} {
		story(t, func(n *node) {
			const reason = "new disk; not gputl: really"
			n.slurmNode().States, n.slurmNode().Reason = []string{state}, reason
			n.check(None, reason)
			n.condemn(1, "presence", "lost")
			n.check(None, reason)
			Equal(t, "updates", n.cluster.updates, 0)
		})
	}
}

func TestANoteOnOurReasonTakesTheDrainOver(t *testing.T) {
	for note, resumed := range map[string]bool{" RMA 123, do not resume": false, " (ask Ops)": false, " : reboot issued": true, ", simulated": true} {
		story(t, func(n *node) {
			n.slurmNode().States, n.slurmNode().Reason = []string{"drain"}, xid48+note
			Equal(t, note, Must(n.Healthcheck(n.Context())).Action == Resume, resumed)
		})
	}
}

func TestABrokenDriver(t *testing.T) {
	for name, want := range map[string]string{"version_mismatch": "gputl: driver version_mismatch (check_driver)", "no_permission": "", "paused": "", "no GPUs in Slurm": ""} {
		story(t, func(n *node) {
			n.list.Driver = api.Driver{Error: &api.DriverError{Reason: gpu.DriverReason(name)}, Paused: name == "paused"}
			n.list.Node = health.Verdict{State: health.Unknown, Findings: []health.Finding{{Check: "presence", Reason: "no_driver", State: health.Unknown, Since: time.Now()}}}
			if name == "no GPUs in Slurm" {
				n.slurmNode().Gres = "(null)"
			}
			time.Sleep(9 * time.Minute)
			n.check(None, "")
			time.Sleep(time.Minute)
			Must(n.Healthcheck(n.Context()))
			Equal(t, name, n.slurmNode().Reason, want)
		})
	}
}

func TestTheCapHoldsWhenAllCheckAtOnce(t *testing.T) {
	for seed := range uint64(15) {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(40, seed)
			c.nodes[0].States, c.nodes[0].Reason = []string{"drain"}, "an administrator's"
			c.nodes[1].Comment = fmt.Sprintf("[gputl claim %d]", time.Now().Add(-time.Hour).Unix())
			var nodes []*node
			var hooks sync.WaitGroup
			for i := range c.nodes[2:] {
				n := c.node(t, 2+i)
				n.condemn(1, "site", "lost")
				nodes = append(nodes, n)
				hooks.Go(func() {
					if i%2 == 0 {
						Must(n.Healthcheck(n.Context()))
						return
					}
					o, refuse, err := n.Prolog(n.Context())
					Check(err)
					Equal(t, "the job is refused", refuse, o.Action == Drain)
				})
			}
			hooks.Wait()
			Equal(t, "no more than the cap at any time, and some", c.mostDrained >= 1 && c.mostDrained <= 4, true)
			for _, n := range nodes {
				Must(n.Healthcheck(n.Context()))
				Equal(t, "refusal reported", n.refused, !n.slurmNode().isOurs())
				Equal(t, "comment", n.slurmNode().Comment, "")
			}
			Equal(t, "drained in the end", c.mostDrained, 4)

			lost := c.node(t, 1)
			lost.condemn(1, "xid", "xid_79")
			lost.check(Drain, "gputl: GPU 1 xid_79 (reset_gpu)")
		})
	}
}

func TestCaps(t *testing.T) {
	nodes := slices.Concat(newCluster(25, 0).nodes, make([]Node, 100))
	for text, want := range map[string]int{"10%": 2, "1%": 1, "0%": 0, "100%": 25, "7": 7, "0": 0} {
		Equal(t, text, Must(ParseCap(text)).of(nodes), want)
	}
	for _, text := range []string{"", "0.1", "101%", "-1", "NaN%", "many"} {
		_, err := ParseCap(text)
		Equal(t, text+" is refused", err != nil, true)
	}
}

func TestWhenThePrologRefusesAJob(t *testing.T) {
	unreachable := func(n *node) { n.cluster.err = errors.New("no slurmctld") }
	for name, c := range map[string]struct {
		gpu    int
		reason string
		change func(*node)
		want   bool
	}{
		"its GPU is unhealthy":     {1, "xid_48", func(*node) {}, true},
		"another is":               {0, "xid_48", func(*node) {}, false},
		"it has no GPU":            {1, "xid_48", func(n *node) { delete(n.env, "SLURM_JOB_GPUS") }, false},
		"gputld is dead":           {1, "xid_48", func(n *node) { n.dead = true }, false},
		"the cap is reached":       {1, "xid_48", func(n *node) { n.Cap = Cap{} }, false},
		"the cap, and a lost GPU":  {1, "xid_79", func(n *node) { n.Cap = Cap{} }, true},
		"no slurmctld":             {1, "xid_48", unreachable, false},
		"no slurmctld, a lost GPU": {1, "xid_79", unreachable, true},
		"a dry run":                {1, "xid_48", func(n *node) { n.DryRun = true }, false},
		"drained a moment ago":     {1, "xid_48", func(n *node) { n.slurmNode().States = []string{"drain"} }, true},
		"nothing can be stored":    {1, "xid_48", func(n *node) { n.State = "/dev/null/x" }, true},
	} {
		story(t, func(n *node) {
			n.condemn(c.gpu, "xid", c.reason)
			c.change(n)
			_, refuse, _ := n.Prolog(n.Context())
			Equal(t, name, refuse, c.want)
		})
	}
}

func TestSlurmsNumbers(t *testing.T) {
	const detected, byHand = "# Ours\nautodetect=nvml\n", "#AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-3]\n"
	for _, c := range []struct{ order, gres, slurm, cuda, want string }{
		{OrderAuto, byHand, "0,3", "0,3", "[nvidia0 nvidia3]"},
		{OrderAuto, detected, "0,3", "0,3", "[0 3]"},
		{OrderAuto, "AutoDetect = nvml\nName=gpu File=/dev/nvidia[2-3]", "0,1", "", "[nvidia3 nvidia2]"},
		{OrderAuto, "AutoDetect=nvidia\nName=gpu File=/dev/nvidia[10,2]", "0", "", "[nvidia2]"},
		{OrderAuto, "", "3", "", "[nvidia3]"},
		{OrderAuto, "Name=gpu File=/dev/nvidia[2-3]\nName=shard File=/dev/nvidia2 Count=8", "0,2", "", "[nvidia2 slurm:2]"},
		{OrderAuto, "Name=gpu Type=a100 File=/dev/nvidia[0-1]\nName=gpu Type=V100 \\\n File=/dev/nvidia2,/dev/nvidia3", "0,2", "", "[nvidia2 nvidia0]"},
		{OrderAuto, "NodeName=n[00-09] AutoDetect=nvml\nNodeName=m1,n[0-3,7] Name=gpu File=/dev/nvidia[1,5]", "1", "", "[nvidia5]"},
		{OrderAuto, detected + "NodeName=n0 AutoDetect=off Name=gpu File=/dev/nvidia4", "0", "", "[nvidia4]"},
		{OrderFile, detected, "0", "GPU-a,MIG-b", "[GPU-a MIG-b]"},
		{OrderFile, byHand, "GPU-a", "", "[GPU-a]"},
		{OrderFile, byHand, "", "2", "[nvidia2]"},
		{OrderFile, byHand, "", "NoDevFiles", "[]"},
		{"2, 3", byHand, "1,2", "", "[nvidia3 slurm:2]"},
		{"PCI", byHand, "1", "", "[1]"},
	} {
		story(t, func(n *node) {
			folder := filepath.Dir(WriteFile(t.TempDir(), "gres.conf", c.gres))
			for i, minor := range []string{"3", "2", "0"} {
				WriteFile(folder, fmt.Sprintf("driver/nvidia/gpus/0000:0%d:00.0/information", i), "Model: \t H100\nDevice Minor: \t "+minor+"\n")
			}
			n.Procfs = folder
			n.env = map[string]string{"SLURM_CONF": filepath.Join(folder, "slurm.conf"), "SLURM_JOB_GPUS": c.slurm, "CUDA_VISIBLE_DEVICES": c.cuda}
			n.GPUOrder, n.slurmNode().Gres = Must(ParseOrder(c.order)), "gpu:v100:2(S:0),gpu:a100:2(S:1)"
			Equal(t, fmt.Sprint(c), fmt.Sprint(n.devices(n.Context())), c.want)
		})
	}
	_, err := jobFrom(func(string) string { return "../7" })
	Equal(t, "a job's id that is a path is refused", err != nil, true)
}

func TestRecordsExpire(t *testing.T) {
	story(t, func(n *node) {
		jobs := func(r Records) (ids string) {
			for _, claim := range Must(r.Allocations(n.Context())).Claims {
				ids += claim.SlurmJob
			}
			return ids
		}
		n.dead = true
		for _, id := range []string{"1", "2", "3"} {
			n.env["SLURM_JOB_ID"] = id
			_, _, _ = n.Prolog(n.Context())
			Check(os.Chtimes(n.records().path(id), time.Time{}, time.Now()))
		}
		WriteFile(n.records().Dir, "4.json", `{"version": 2, "data": {"id": "4"}}`)
		_, _ = n.Epilog(n.Context())
		Equal(t, "with gputld dead", jobs(n.records()), "12")
		Equal(t, "after a reboot", jobs(Records{n.records().Dir, "other"}), "")

		n.cluster.jobs = map[string]bool{"2": true}
		n.check("", "")
		Equal(t, "while they are new", jobs(n.records()), "12")
		for range 3 {
			time.Sleep(5 * 24 * time.Hour)
			n.check("", "")
			Equal(t, "once Slurm is asked", jobs(n.records()), "2")
		}
		time.Sleep(8 * 24 * time.Hour)
		Equal(t, "with no health check", jobs(n.records()), "")
		Must(os.Stat(n.records().path("4")))
	})
}

func TestADryRunWarnsOfUnknownGPUsAndWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newCluster(1, 0).node(t, 0)
		var warnings []error
		n.DryRun, n.env["SLURM_JOB_GPUS"], n.Warn = true, "0,9", func(err error) { warnings = append(warnings, err) }
		n.condemn(1, "xid", "xid_48")
		o, _, err := n.Prolog(t.Context())
		Check(err)
		Equal(t, "action", o.Action, Drain)
		Equal(t, fmt.Sprint(warnings), len(warnings) == 1 && strings.Contains(warnings[0].Error(), `"nvidia9"`), true)
		Equal(t, "files", len(Must(os.ReadDir(string(n.State)))), 0)
	})
}
