package policy

import (
	"errors"
	"fmt"
	runtime "runtime/metrics"
	"sync/atomic"
	"time"

	"go.starlark.net/starlark"
)

var errUnstoppable = errors.New("it takes too long, and cannot be stopped")

// An overrun says which bound a call has met.
type overrun int

const (
	withinBounds overrun = iota
	outOfSteps
	outOfTime
)

// A worker runs Starlark on a goroutine of its own, since a built-in function
// cannot be stopped and may have to be left behind. One serves for many calls,
// because growing a new stack costs more than a usual call does.
type worker struct {
	print func(*starlark.Thread, string)
	// These are nil while there is no goroutine.
	jobs  chan job
	done  chan outcome
	timer *time.Timer
}

type job struct {
	thread *starlark.Thread
	run    func(*starlark.Thread) (any, error)
}

type outcome struct {
	result any
	err    error
}

func (j job) do() (o outcome) {
	defer func() {
		if v := recover(); v != nil {
			o.err = fmt.Errorf("the interpreter has failed: %v", v)
		}
	}()
	o.result, o.err = j.run(j.thread)
	return o
}

func (w *worker) start() {
	jobs, done := make(chan job, 1), make(chan outcome, 1)
	w.jobs, w.done, w.timer = jobs, done, time.NewTimer(time.Hour)
	go func() {
		for j := range jobs {
			done <- j.do()
		}
	}()
}

// stop lets the goroutine end. The worker can be used again.
func (w *worker) stop() {
	if w.jobs != nil {
		close(w.jobs)
		w.timer.Stop()
		w.jobs, w.done, w.timer = nil, nil, nil
	}
}

// run runs f within bounds. If f is left running, stuck is true until it ends.
func (w *worker) run(b bounds, stuck *atomic.Bool, f func(*starlark.Thread) (any, error)) (any, overrun, error) {
	if w.jobs == nil {
		w.start()
	}
	t := &starlark.Thread{Print: w.print}
	t.SetMaxExecutionSteps(b.steps)
	if b.time > live.call.time {
		defer limitMemory(t)()
	}
	w.jobs <- job{t, f}
	for stage, wait := range [...]time.Duration{b.time, grace, grace} {
		cancelled := stage == 2
		if cancelled {
			t.Cancel("it takes too long")
		}
		w.timer.Reset(wait)
		select {
		case o := <-w.done:
			switch {
			case o.err != nil && cancelled:
				return nil, outOfTime, o.err
			case o.err != nil && t.ExecutionSteps() >= b.steps:
				return nil, outOfSteps, o.err
			}
			return o.result, withinBounds, o.err
		case <-w.timer.C:
		}
	}
	done := w.done
	w.stop()
	stuck.Store(true)
	go func() {
		<-done
		stuck.Store(false)
	}()
	return nil, outOfTime, errUnstoppable
}

const maxHeapGrowth = 64 << 20

// limitMemory cancels a thread when the heap has grown by too much. A list that
// doubles in a loop takes all memory in few steps, and in a few seconds.
func limitMemory(t *starlark.Thread) (stop func()) {
	heap := func() uint64 {
		sample := []runtime.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		runtime.Read(sample)
		return sample[0].Value.Uint64()
	}
	limit, ended, tick := heap()+maxHeapGrowth, make(chan struct{}), time.NewTicker(5*time.Millisecond)
	go func() {
		defer tick.Stop()
		for {
			select {
			case <-ended:
				return
			case <-tick.C:
				if heap() > limit {
					t.Cancel("it takes too much memory")
				}
			}
		}
	}()
	return func() { close(ended) }
}

// once runs one thing that is no rule.
func (p *Policy) once(b bounds, f func(*starlark.Thread) (any, error)) (any, overrun, error) {
	w := worker{print: p.print}
	defer w.stop()
	return w.run(b, new(atomic.Bool), f)
}

func (p *Policy) print(t *starlark.Thread, message string) {
	p.log.Debug("printed by the policy", "at", t.CallFrame(1).Pos.String(), "text", shortened(message))
}
