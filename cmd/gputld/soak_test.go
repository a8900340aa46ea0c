//go:build linux && cgo

package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/statedir"
	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// A soak is all that can happen to a gputld, at once.
type soak struct {
	*testing.T
	*Daemon
	lib    *fakenvml.Library
	client *api.Client
	policy string
}

// round lets some faults come and go, while scrapers and clients are at work and the policy changes.
func (s soak) round(seed uint64) {
	done := make(chan struct{})
	var crowd sync.WaitGroup
	repeat := func(pause time.Duration, f func(n int)) {
		crowd.Go(func() {
			for n := 0; ; n++ {
				select {
				case <-done:
					return
				case <-time.After(pause):
					f(n)
				}
			}
		})
	}
	for _, path := range []string{"/metrics", "/metrics", "/metrics?collect[]=power", "/", "/api/v1/gpus", "/api/v1/events"} {
		repeat(40*time.Millisecond, func(int) {
			status, _ := Get(s.T, "http://"+s.Web+path)
			Equal(s.T, path, status, http.StatusOK)
		})
	}
	repeat(20*time.Millisecond, func(int) { // It leaves in the middle.
		conn := Must(net.Dial("tcp", s.Web))
		Must(io.WriteString(conn, "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"))
		Check(conn.Close())
	})
	repeat(100*time.Millisecond, func(n int) {
		Check(s.client.Post(s.Context(), "register", map[string]any{"gpu_id": n % 8, "name": fmt.Sprint(seed, "-", n), "pool": "p"}, new(any)))
	})
	repeat(150*time.Millisecond, func(n int) {
		WriteFile(s.policy, "a.gsky", fmt.Sprintf("pool('p')\nhealth_check('c%d', lambda gpu: None)%s", n%5, strings.Repeat("(", n%3/2)))
		Check(s.Cmd.Process.Signal(syscall.SIGHUP))
	})

	random := rand.New(rand.NewPCG(seed, 0))
	for range 6 {
		i := random.IntN(8)
		s.lib.All().Set("compute.shift", random.Int64N(1e5))
		switch random.IntN(6) {
		case 0:
			s.lib.GPU(i).Fail(fakenvml.Any, fakenvml.GPUIsLost)
		case 1:
			s.lib.GPU(i).Hang(fakenvml.Any)
		case 2:
			s.lib.All().Fail(fakenvml.Any, fakenvml.DriverNotLoaded)
		case 3:
			_ = s.client.Post(s.Context(), "pause", map[string]any{}, new(any)) // It is refused while a call is stuck.
		default:
			s.lib.RaiseXid(i, []int{13, 31, 48, 79}[random.IntN(4)])
		}
		time.Sleep(400 * time.Millisecond)
		s.lib.GPU(i).Heal()
		s.lib.All().Heal()
		Check(s.client.Post(s.Context(), "resume", nil, new(any)))
		_ = s.client.Post(s.Context(), fmt.Sprint("clear/", i), nil, new(any)) // It is refused while a finding's GPU is out of sight.
	}
	close(done)
	crowd.Wait()
	http.DefaultClient.CloseIdleConnections()
	s.Await(s.T, "gpu_up", 1, 1, 1, 1, 1, 1, 1, 1)
}

// TestSoak runs for $SOAK_ROUNDS rounds of about 3 s, by default 9.
func TestSoak(t *testing.T) {
	state, policy := statedir.Dir(ShortTempDir(t)), t.TempDir()
	d, lib := startOnFake(t, "--state.dir="+string(state), "--policy.dir="+policy, "--dcgm.enable", "--read.timeout=300ms")
	s := soak{t, d, lib, Must(api.NewClient("unix://"+state.Socket(), nil)), policy}
	rounds, _ := strconv.Atoi(os.Getenv("SOAK_ROUNDS"))
	rounds = max(rounds, 9)

	// Threads are never given back, and the history of events is still filling.
	slack := map[string]float64{"go_goroutines": 5, "go_threads": 12, "process_open_fds": 3, "go_memstats_next_gc_bytes": 8 << 20, "process_resident_memory_bytes": 0}
	seen := map[string][]float64{}
	for round := range rounds {
		s.round(uint64(round))
		scrape := d.Scrape(t)
		for name := range slack {
			seen[name] = append(seen[name], scrape.Values(name)...)
		}
	}
	slack["process_resident_memory_bytes"] = seen["process_resident_memory_bytes"][rounds/3] / 3
	for name, values := range seen {
		// The least of several looks is free of what was merely under way.
		before, after := slices.Min(values[rounds/3:2*rounds/3]), slices.Min(values[2*rounds/3:])
		if t.Logf("%s: %.0f, and then %.0f", name, before, after); after > before+slack[name] {
			t.Errorf("%s has grown: %v", name, values)
		}
	}
	Equal(t, "calls that overlapped", lib.Count(fakenvml.Overlaps), 0)
	Equal(t, "exit status", d.Stop(t), 0)
}
