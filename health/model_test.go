package health_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	. "github.com/gputl/gputl/internal/dev/testkit"
	"github.com/gputl/gputl/registry"
)

// TestModel runs random sequences of faults, restarts, changes of hardware and commands through a Sampler, a Registry
// and a Monitor. In every report, no finding may end without proof, and none may be on another GPU than its own.
// The same goes for registered names.
//
// For a longer search: go test ./health -run TestModel -rapid.checks=5000 -rapid.seed=0
func TestModel(t *testing.T) {
	setDefaultFlags(map[string]string{"rapid.seed": "1", "rapid.checks": "100", "rapid.nofailfile": "true"})
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := newModel(t, Must(os.MkdirTemp(parent, "")))
			defer m.stop()
			m.registerSome(t)
			t.Repeat(map[string]func(*rapid.T){
				"":               m.check,
				"Xid":            m.raiseXid,
				"failed remap":   m.failRemap,
				"good reading":   m.giveGoodReading,
				"fall off bus":   m.loseGPU,
				"time passes":    func(*rapid.T) { m.wait(90 * time.Second) },
				"restart":        m.restart,
				"reload driver":  m.reloadDriver,
				"move GPUs":      func(t *rapid.T) { m.service(t, m.swapSlots) },
				"change GPUs":    func(t *rapid.T) { m.service(t, m.changeGPU) },
				"move and alter": func(t *rapid.T) { m.service(t, m.swapSlots, m.changeGPU) },
				"clear":          m.clear,
				"forget":         m.forget,
			})
		})
	})
}

// setDefaultFlags sets those of the flags that the command line has left alone.
func setDefaultFlags(defaults map[string]string) {
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		Check(flag.Set(name, value))
	}
}

const remapFailed = "remap_failed"

// A truth is what the model knows of one GPU, and so demands of the reports.
type truth struct {
	*modelGPU
	// awaited holds the reasons of faults that no report has shown yet.
	// standing holds those that one has shown, and whose end nothing has proved.
	awaited  map[string]bool
	standing map[string]bool
	// everFailedRemap is false if a finding of a failed remapping can only be another GPU's.
	everFailedRemap bool
	// named is true if the GPU must have its registered name.
	named bool
	// known is true if the GPU was there when all GPUs were up, and nothing since could have retired it.
	known bool
	// recentSlots are the slots that the GPU has been in since a report last had it up.
	recentSlots []int
}

func (g *truth) xidReason() string { return fmt.Sprint("xid_", g.xid) }

func (g *truth) name() string { return "name of " + g.uuid }

// mayEnd notes that there is proof of the end of some findings.
func (g *truth) mayEnd(reasons ...string) {
	for _, reason := range reasons {
		delete(g.awaited, reason)
		delete(g.standing, reason)
	}
}

// mayRetire notes that there is proof that the GPU has left for good.
func (g *truth) mayRetire() {
	g.mayEnd(g.xidReason(), remapFailed)
	g.known = false
	g.named = false
}

// A model is a machine, the parts that watch it, and the truth about it.
type model struct {
	dir      string
	machine  modelMachine
	log      feed
	boots    int
	sampler  *gpu.Sampler
	registry *registry.Registry
	monitor  *health.Monitor

	// mu guards the truths and the violations, which the Monitor's goroutine uses too. It comes before machine.mu.
	mu         sync.Mutex
	gpus       []*truth
	violations []string
}

// newModel starts a machine with three GPUs. Three more are on the shelf.
func newModel(t *rapid.T, dir string) *model {
	m := &model{dir: dir, log: make(feed)}
	m.machine.busVisible = rapid.Bool().Draw(t, "bus is visible")
	for i, xid := range []int{48, 62, 79, 95, 119, 120} {
		g := &modelGPU{uuid: fmt.Sprint("GPU-", i), xid: xid, speed: identifiesAtOnce}
		m.gpus = append(m.gpus, &truth{modelGPU: g, awaited: map[string]bool{}, standing: map[string]bool{}})
		if i < 3 {
			m.machine.slots[i] = g
		}
	}
	m.boot()
	m.start()
	return m
}

func (m *model) boot() {
	m.boots++
	WriteFile(m.dir, "sys/kernel/random/boot_id", fmt.Sprintln("boot", m.boots))
}

func (m *model) start() {
	m.sampler = gpu.NewSampler(&m.machine)
	m.registry = registry.New(m.sampler, registry.WithStateFile(filepath.Join(m.dir, "registry.json")))
	m.monitor = Must(health.NewMonitor(m.sampler,
		health.WithStateFile(filepath.Join(m.dir, "health.json")),
		health.WithProcfs(m.dir),
		health.WithRegistered(m.registry.Registered),
	))
	m.monitor.Observe(m.observe)
	m.sampler.Watch(m.log)
	m.wait(5 * time.Second)
}

func (m *model) stop() {
	Check(m.monitor.Close())
	Check(m.sampler.Close())
	synctest.Wait()
	m.registry.Close()
}

func (m *model) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// change changes the machine and the truth together.
func (m *model) change(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.machine.change(f)
}

func (m *model) isInstalled(g *truth) bool { return m.machine.slotOf(g.modelGPU) >= 0 }

// observe holds one report against the truth.
func (m *model) observe(report *health.Report) {
	m.change(func() {
		allUp := true
		for _, g := range m.gpus {
			m.checkFindings(g, report)
			if !m.isInstalled(g) {
				continue
			}
			if shown := report.Snapshot.Find(g.uuid); shown != nil && shown.Up() {
				g.recentSlots = []int{m.machine.slotOf(g.modelGPU)}
				m.checkName(g, shown.Registration)
			} else {
				allUp = false
			}
		}
		for _, g := range m.gpus {
			if allUp && m.isInstalled(g) {
				g.known = true
			}
		}
	})
}

func (m *model) violate(format string, args ...any) {
	m.violations = append(m.violations, fmt.Sprintf(format, args...))
}

func (m *model) checkFindings(g *truth, report *health.Report) {
	verdict, hasVerdict := report.GPUs[g.uuid]
	if g.known && !hasVerdict {
		m.violate("%s was forgotten without proof", g.uuid)
	}
	shown := map[string]bool{}
	for _, finding := range verdict.Findings {
		shown[finding.Reason] = true
		isOwn := finding.Reason == g.xidReason() || finding.Reason == remapFailed && g.everFailedRemap
		if finding.Check != "presence" && !isOwn {
			m.violate("%s has the finding %s of another GPU", g.uuid, finding.Reason)
		}
		if g.awaited[finding.Reason] {
			g.standing[finding.Reason] = true
			delete(g.awaited, finding.Reason)
		}
	}
	for reason := range g.standing {
		if !shown[reason] {
			m.violate("the finding %s of %s ended without proof", reason, g.uuid)
		}
	}
}

func (m *model) checkName(g *truth, registration *gpu.Registration) {
	name := ""
	if registration != nil {
		name = registration.Name
	}
	if name != g.name() && (g.named || name != "") {
		m.violate("%s has the name %q", g.uuid, name)
	}
}

// check runs after each step.
func (m *model) check(t *rapid.T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	report := m.monitor.Report()
	for _, g := range m.gpus {
		shown := report.Snapshot.Find(g.uuid)
		if shown != nil && shown.Up() && g.awaited[g.xidReason()] {
			m.violate("%s is up, and its Xid is not among its findings", g.uuid)
		}
		registered := slices.ContainsFunc(m.registry.Registered(report.Snapshot), func(entry gpu.Registered) bool {
			return entry.Device.UUID == g.uuid
		})
		if g.named && !registered {
			m.violate("the registration of %s ended without proof", g.uuid)
		}
	}
	if len(m.violations) > 0 {
		t.Fatal(m.violations[0])
	}
}

// draw picks one of the GPUs that suit a step, and skips the step if there is none.
func (m *model) draw(t *rapid.T, suits func(*truth) bool) *truth {
	byUUID := map[string]*truth{}
	var uuids []string
	for _, g := range m.gpus {
		if suits(g) {
			byUUID[g.uuid] = g
			uuids = append(uuids, g.uuid)
		}
	}
	if len(uuids) == 0 {
		t.Skip("no GPU suits this step")
	}
	return byUUID[rapid.SampledFrom(uuids).Draw(t, "GPU")]
}

// hasStatus returns a test of a GPU's status in the last report.
func (m *model) hasStatus(status gpu.Status) func(*truth) bool {
	return func(g *truth) bool {
		shown := m.monitor.Report().Snapshot.Find(g.uuid)
		return shown != nil && shown.Status == status
	}
}

func (m *model) registerSome(t *rapid.T) {
	for _, g := range m.gpus[:rapid.IntRange(0, 3).Draw(t, "registered GPUs")] {
		Must(m.registry.Register(g.uuid, registry.Change{Name: gpu.Some(g.name()), Pool: gpu.Some("pool")}))
		m.change(func() { g.named = true })
	}
}

// raiseXid logs an Xid. The kernel's log gives the UUID once in a boot, so a line of a running GPU may lack it.
func (m *model) raiseXid(t *rapid.T) {
	g := m.draw(t, m.isInstalled)
	event := gpu.Event{
		Time:     time.Now(),
		Kind:     gpu.EventXid,
		Code:     g.xid,
		Origin:   gpu.OriginKernel,
		PCIBusID: address(m.machine.slotOf(g.modelGPU)),
	}
	if !m.hasStatus(gpu.StatusUp)(g) || rapid.Bool().Draw(t, "with UUID") {
		event.UUID = g.uuid
	}
	m.change(func() { g.awaited[g.xidReason()] = true })
	m.log <- event
	m.wait(5 * time.Second)
}

// failRemap shows a fault for a moment and then hides its reading, so that only the Monitor's memory holds it.
func (m *model) failRemap(t *rapid.T) {
	g := m.draw(t, m.hasStatus(gpu.StatusUp))
	m.change(func() {
		g.awaited[remapFailed] = true
		g.everFailedRemap = true
	})
	m.showRemapReading(g, yes)
}

func (m *model) giveGoodReading(t *rapid.T) {
	g := m.draw(t, m.hasStatus(gpu.StatusUp))
	m.change(func() { g.mayEnd(remapFailed) })
	m.showRemapReading(g, no)
}

func (m *model) showRemapReading(g *truth, failed gpu.Flag) {
	m.change(func() { g.remapFailed = failed })
	m.wait(15 * time.Second)
	m.change(func() { g.remapFailed = gpu.Flag{} })
	m.wait(15 * time.Second)
}

func (m *model) loseGPU(t *rapid.T) {
	g := m.draw(t, m.isInstalled)
	m.change(func() { g.lost = true })
	m.wait(15 * time.Second)
}

// drawSpeeds decides how each GPU will identify itself when the driver is next opened.
func (m *model) drawSpeeds(t *rapid.T) {
	speeds := rapid.SampledFrom([]identifySpeed{identifiesAtOnce, identifiesAtOnce, identifiesSlowly, neverIdentifies})
	for _, g := range m.machine.installed() {
		speed := speeds.Draw(t, g.uuid+" identifies")
		m.change(func() {
			g.speed = speed
			g.lost = false
		})
	}
}

func (m *model) restart(t *rapid.T) {
	m.stop()
	m.drawSpeeds(t)
	m.start()
}

func (m *model) mayEndXids() {
	m.change(func() {
		for _, g := range m.gpus {
			g.mayEnd(g.xidReason())
		}
	})
}

func (m *model) reloadDriver(t *rapid.T) {
	m.mayEndXids()
	m.change(func() { m.machine.driverErr = notLoaded })
	m.wait(2 * time.Minute)
	m.drawSpeeds(t)
	m.change(func() { m.machine.driverErr = nil })
	m.wait(45 * time.Second)
}

// service changes the hardware in a pause, while the daemon is stopped, or across a reboot.
func (m *model) service(t *rapid.T, changes ...func(*rapid.T)) {
	how := rapid.SampledFrom([]string{"restart", "pause", "reboot"}).Draw(t, "how")
	// The Xid of a GPU that has never identified itself is known by its address alone. It cannot follow a move.
	if slices.ContainsFunc(m.gpus, func(g *truth) bool { return g.awaited[g.xidReason()] }) {
		how = "reboot"
	}
	paused := how == "pause" && m.sampler.Pause(time.Hour) == nil
	if paused {
		m.wait(15 * time.Second)
	} else {
		m.stop()
	}

	for _, change := range changes {
		change(t)
	}
	m.change(m.noteRetirements)
	m.drawSpeeds(t)
	if how == "reboot" {
		m.mayEndXids()
		m.boot()
	}

	if paused {
		m.sampler.Resume()
		m.wait(15 * time.Second)
	} else {
		m.start()
	}
}

func (m *model) swapSlots(t *rapid.T) {
	slots := &m.machine.slots
	a := rapid.IntRange(0, len(slots)-1).Draw(t, "slot")
	b := rapid.IntRange(0, len(slots)-1).Draw(t, "other slot")
	m.change(func() { slots[a], slots[b] = slots[b], slots[a] })
}

// changeGPU puts a GPU from the shelf into a slot, or leaves the slot empty. What was in it goes on the shelf.
func (m *model) changeGPU(t *rapid.T) {
	slot := rapid.IntRange(0, len(m.machine.slots)-1).Draw(t, "slot to change")
	var next *modelGPU
	if len(m.machine.installed()) == 1 || rapid.Bool().Draw(t, "put one in") {
		next = m.draw(t, func(g *truth) bool { return !m.isInstalled(g) }).modelGPU
	}
	m.change(func() { m.machine.slots[slot] = next })
}

// noteRetirements applies the two proofs that a GPU has left for good: another GPU is in its slot and the machine has
// a new GPU, or no known GPU is in the machine.
func (m *model) noteRetirements() {
	anyKnown := false
	anyNew := false
	for _, g := range m.gpus {
		slot := m.machine.slotOf(g.modelGPU)
		if slot < 0 {
			continue
		}
		g.recentSlots = append(g.recentSlots, slot)
		if g.known {
			anyKnown = true
		} else {
			anyNew = true
		}
	}
	for _, g := range m.gpus {
		slotIsTaken := slices.ContainsFunc(g.recentSlots, func(slot int) bool { return m.machine.slots[slot] != nil })
		replaced := slotIsTaken && anyNew
		if !m.isInstalled(g) && (replaced || !anyKnown) {
			g.mayRetire()
		}
	}
}

func (m *model) clear(t *rapid.T) {
	g := m.draw(t, func(g *truth) bool { return m.monitor.Report().Snapshot.Find(g.uuid) != nil })
	m.change(func() { g.mayEnd(g.xidReason(), remapFailed) })
	_, _ = m.monitor.Clear(g.uuid) // The read that Clear makes may show that the GPU has been replaced.
	m.wait(time.Second)
}

// forget does what `gputl forget` does, for a GPU that has really been removed.
func (m *model) forget(t *rapid.T) {
	g := m.draw(t, func(g *truth) bool { return !m.isInstalled(g) && m.hasStatus(gpu.StatusMissing)(g) })
	m.change(g.mayRetire)
	_, _ = m.registry.Unregister(g.uuid) // It need not be registered.
	_, _ = m.monitor.Forget(g.uuid)      // The read that Forget makes may show that it has been replaced.
	m.wait(time.Second)
}
