package health_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/base/kernlog"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// A node is a scripted machine with a sampler and a monitor, on a fake clock.
type node struct {
	*testing.T
	dir     string
	options []health.Option
	sampler *gpu.Sampler
	monitor *health.Monitor
	parser  kernlog.Parser

	mu                 sync.Mutex
	gpus               []*card
	driver             gpu.Driver
	driverErr          error
	expected, withheld []string
	driverEvents, log  feed
	boots              int
	// lines is the kernel's log of this boot.
	lines []gpu.Event
}

type card struct {
	id gpu.Device
	gpu.Readings
	err   error
	hang  bool
	delay time.Duration
}

type feed chan gpu.Event

func (f feed) WatchEvents(ctx context.Context, emit func(gpu.Event)) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case e := <-f:
			emit(e)
		}
	}
}

func address(i int) string { return fmt.Sprintf("0000:%02x:00.0", 0x21+i) }

func some(v float64) gpu.Value { return gpu.Some(v) }

var yes, no = gpu.Some(true), gpu.Some(false)

// story runs a test on a node of sound, busy GPUs, which it has yet to start.
func story(t *testing.T, gpus string, test func(*node)) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{
			T:            t,
			dir:          t.TempDir(),
			driver:       gpu.Driver{Source: "test", Version: "580.1"},
			driverEvents: make(feed),
			log:          make(feed),
		}
		specs := Must(sim.ParseGPUs(gpus))
		for i := range specs {
			specs[i].Load = sim.Busy
		}
		source := Must(sim.NewSource(sim.WithGPUs(specs...)))
		for i, id := range Must(source.Discover(t.Context())).Devices {
			c := &card{id: id, Readings: Must(source.Read(t.Context(), id))}
			c.id.UUID = fmt.Sprint("GPU-", i)
			c.id.PCIBusID = address(i)
			n.gpus = append(n.gpus, c)
		}
		n.boot()
		defer n.stop()
		test(n)
	})
}

// running is story for a node that has been watched for a minute.
func running(t *testing.T, gpus string, test func(*node)) {
	story(t, gpus, func(n *node) {
		n.start()
		n.wait(time.Minute)
		n.wantNode("healthy none")
		test(n)
	})
}

func (n *node) Discover(context.Context) (gpu.Inventory, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	inventory := gpu.Inventory{Driver: n.driver, Expected: n.expected, Withheld: n.withheld}
	for i, c := range n.gpus {
		c.id.Index = gpu.Some(i)
		inventory.Devices = append(inventory.Devices, c.id)
	}
	return inventory, n.driverErr
}

func (n *node) Read(ctx context.Context, d gpu.Device) (gpu.Readings, error) {
	for ctx.Err() == nil {
		n.mu.Lock()
		c := *n.gpus[slices.IndexFunc(n.gpus, func(c *card) bool { return c.id.PCIBusID == d.PCIBusID })]
		c.NVLink.Links = slices.Clone(c.NVLink.Links)
		if n.driverErr != nil {
			c.err = n.driverErr
		}
		n.mu.Unlock()
		if !c.hang {
			time.Sleep(c.delay)
			return c.Readings, c.err
		}
		time.Sleep(time.Second)
	}
	return gpu.Readings{}, ctx.Err()
}

func (*node) Close() error { return nil }

func (n *node) WatchEvents(ctx context.Context, emit func(gpu.Event)) error {
	return n.driverEvents.WatchEvents(ctx, emit)
}

func (n *node) stateFile() string { return filepath.Join(n.dir, "state/health.json") }

// start starts the daemon, which reads the kernel's log from the top.
func (n *node) start() {
	n.sampler = gpu.NewSampler(n)
	options := append(slices.Clone(n.options), health.WithStateFile(n.stateFile()), health.WithProcfs(n.dir))
	n.monitor = Must(health.NewMonitor(n.sampler, options...))
	n.sampler.Watch(n.log)
	for _, e := range n.lines {
		e.Place.Backlog = true
		n.log <- e
	}
	n.wait(2 * time.Second)
}

func (n *node) stop() {
	if n.monitor != nil {
		_ = n.monitor.Close() // Some tests break its file.
		Check(n.sampler.Close())
		n.monitor = nil
	}
}

func (n *node) restart() {
	n.stop()
	n.start()
}

func (n *node) boot() {
	n.boots++
	n.lines = nil
	n.parser = kernlog.Parser{Now: time.Now, Emit: n.logged}
	WriteFile(n.dir, "sys/kernel/random/boot_id", fmt.Sprintln("boot", n.boots))
}

// reboot takes the machine down, has it changed, and brings it up.
func (n *node) reboot(changes ...func()) {
	n.stop()
	time.Sleep(5 * time.Minute)
	n.boot()
	for _, change := range changes {
		change()
	}
	n.start()
}

func (n *node) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// set changes one GPU, and waits for the next evaluation.
func (n *node) set(i int, change func(*card)) {
	n.change(func() { change(n.gpus[i]) })
}

func (n *node) setAll(change func(*card)) {
	n.change(func() {
		for _, c := range n.gpus {
			change(c)
		}
	})
}

func (n *node) change(f func()) {
	n.mu.Lock()
	f()
	n.mu.Unlock()
	n.wait(10 * time.Second)
}

// during changes one GPU every 10 s.
func (n *node) during(d time.Duration, i int, change func(*card)) {
	for range d / (10 * time.Second) {
		n.set(i, change)
	}
}

// kernel has the kernel log a message. Less time passes than a verdict may take.
func (n *node) kernel(format string, args ...any) { n.line("4,1,1,-;" + fmt.Sprintf(format, args...)) }

func (n *node) line(line string) {
	n.parser.Parse([]byte(line))
	n.wait(50 * time.Millisecond)
}

func (n *node) logged(e gpu.Event, _ kernlog.Stamp) {
	e.Time = time.Now()
	e.Place = gpu.LogPlace{Log: fmt.Sprint("boot ", n.boots), Offset: int64(len(n.lines))}
	n.lines = append(n.lines, e)
	if n.monitor != nil {
		n.log <- e
	}
}

func (n *node) xid(i, code int) {
	n.kernel("NVRM: Xid (PCI:%s): %d, pid=41, name=train, text", address(i), code)
}

// nvml has the driver itself report an Xid.
func (n *node) nvml(i, code int) {
	n.driverEvents <- gpu.Event{
		Time: time.Now(), Kind: gpu.EventXid, Code: code, UUID: fmt.Sprint("GPU-", i), PCIBusID: address(i),
	}
	n.wait(50 * time.Millisecond)
}

func describe(v health.Verdict) string {
	words := []string{string(v.State), string(v.Action)}
	for _, f := range v.Findings {
		words = append(words, f.Reason)
	}
	return strings.Join(words, " ")
}

// want checks the last verdict of GPU-<i>: its state, its action and its reasons.
func (n *node) want(i int, want string) {
	n.Helper()
	Equal(n, fmt.Sprint("GPU ", i), describe(n.monitor.Report().GPUs[fmt.Sprint("GPU-", i)]), want)
}

func (n *node) wantNode(want string) {
	n.Helper()
	Equal(n, "node", describe(n.monitor.Report().Node), want)
}

func (n *node) scrape() Scrape { return Gather(n, n.monitor, collector.New(n.sampler)) }

const healthy = "healthy none"

func idle(c *card) { c.UtilizationRatio = some(0) }
func busy(c *card) { c.UtilizationRatio = some(1) }

func heat(celsius float64) func(*card) {
	return func(c *card) { c.TemperatureCelsius, c.TemperatureMarginCelsius = some(celsius), some(87-celsius) }
}

func linksUp(count int) func(*card) {
	return func(c *card) {
		for i := range c.NVLink.Links {
			c.NVLink.Links[i].State = gpu.LinkActive
			if i >= count {
				c.NVLink.Links[i].State = gpu.LinkInactive
			}
		}
	}
}

func grow(v *gpu.Value, by float64) { *v = some(v.Or(0) + by) }
