package slurm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/statedir"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// A cluster is a slurmctld whose every answer takes a random time, before and after it acts.
type cluster struct {
	mu     sync.Mutex
	nodes  []Node
	jobs   map[string]bool
	random *rand.Rand
	err    error
	// mostDrained is the most that there ever were.
	mostDrained, updates int
}

func newCluster(size int, seed uint64) *cluster {
	c := &cluster{random: rand.New(rand.NewPCG(seed, 0))}
	for i := range size {
		c.nodes = append(c.nodes, Node{Name: fmt.Sprint("n", i), States: []string{"idle"}, Gres: "gpu:2"})
	}
	return c
}

func (c *cluster) call(act func()) error {
	c.mu.Lock()
	there, back := time.Duration(c.random.IntN(200))*time.Millisecond, time.Duration(c.random.IntN(200))*time.Millisecond
	c.mu.Unlock()
	time.Sleep(there)
	defer time.Sleep(back)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		act()
	}
	return c.err
}

func (c *cluster) Nodes(_ context.Context, only string) (nodes []Node, err error) {
	err = c.call(func() {
		nodes = slices.DeleteFunc(slices.Clone(c.nodes), func(n Node) bool { return only != "" && n.Name != only })
	})
	return nodes, err
}

func (c *cluster) Jobs(context.Context, string) (map[string]bool, error) { return c.jobs, c.err }

func (c *cluster) Update(_ context.Context, node string, fields ...string) error {
	return c.call(func() {
		n := &c.nodes[slices.IndexFunc(c.nodes, func(n Node) bool { return n.Name == node })]
		for _, field := range fields {
			switch name, value, _ := strings.Cut(field, "="); {
			case name == "comment":
				n.Comment = value
			case name == "reason":
				n.Reason = value
			case value == "drain":
				n.States = []string{"idle", "drain"}
			default:
				n.States, n.Reason = []string{"idle"}, ""
			}
		}
		c.updates, c.mostDrained = c.updates+1, max(c.mostDrained, c.drained())
	})
}

func (c *cluster) drained() int {
	return len(slices.DeleteFunc(slices.Clone(c.nodes), func(n Node) bool { return !n.isOurs() }))
}

// A node is the hooks of one, with its gputld. Its two GPUs have the minors 1 and 0.
type node struct {
	*testing.T
	*Hooks
	cluster *cluster
	list    api.GPUList
	env     map[string]string
	dead    bool
	refused bool
}

func (c *cluster) node(t *testing.T, i int) *node {
	n := &node{T: t, cluster: c, env: map[string]string{"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "0"}}
	n.Hooks = &Hooks{
		Node: fmt.Sprint("n", i), Controller: c, Daemon: n, State: statedir.Dir(t.TempDir()), BootID: "boot", Cap: Must(ParseCap("10%")),
		DriverGrace: 10 * time.Minute, GPUOrder: OrderFile, Getenv: func(name string) string { return n.env[name] }, Warn: func(err error) { t.Log(err) },
	}
	n.heal()
	return n
}

func (n *node) heal() {
	well := health.Verdict{State: health.Healthy}
	n.list = api.GPUList{Node: well}
	for i := range 2 {
		n.list.GPUs = append(n.list.GPUs, api.GPU{Index: gpu.Some(i), Minor: gpu.Some(1 - i), UUID: fmt.Sprint("GPU-", i), Health: well})
	}
}

func (n *node) condemn(i int, check, reason string) {
	n.list.Node.State = health.Unhealthy
	n.list.GPUs[i].Health = health.Verdict{State: health.Unhealthy, Findings: []health.Finding{{Check: check, Reason: reason, State: health.Unhealthy, Action: health.ResetGPU}}}
}

func (n *node) Post(_ context.Context, route string, body, into any) error {
	switch {
	case n.dead:
		return errors.New("gputld is not running")
	case route == "slurm/outcome":
		n.refused = body.(api.SlurmOutcome).DrainRefused
		return nil
	}
	return json.Unmarshal(Must(json.Marshal(n.list)), into)
}

// check runs the health check, and wants the node to have a reason afterwards, or with "" to be in service.
func (n *node) check(action Action, reason string) {
	n.Helper()
	o, _ := n.Healthcheck(n.Context())
	Equal(n, "action: "+o.Message, o.Action, action)
	Equal(n, "reason", n.slurmNode().Reason, reason)
}

func (n *node) slurmNode() *Node {
	return &n.cluster.nodes[slices.IndexFunc(n.cluster.nodes, func(other Node) bool { return other.Name == n.Node })]
}
