package policy

import (
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/child"
)

// Isolate has each policy that this program loads run in a child process, which is the same executable. Only then
// can a policy be stopped that takes all memory, or never ends, within one step of Starlark.
//
// Call it first in main. In such a child process it runs the policy, and does not return.
func Isolate() { childRole().Enable() }

const childRoleName = "policy"

func childRole() child.Role {
	return child.Role{Name: childRoleName, Serve: serveParent, MaxMemoryBytes: maxChildMemory}
}

// serveParent is the main function of a child process. It loads one program, and then answers requests about it.
func serveParent(parent *child.Parent) {
	// With one processor, a call's timer cannot run out while only the call is kept waiting for a core.
	runtime.GOMAXPROCS(1)
	// The garbage of one rule must not take the next rule past the limit on memory.
	debug.SetMemoryLimit(maxHeapGrowth)

	var load loadRequest
	parent.Receive(&load)
	h := &parentHost{parent: parent, sendPrints: load.sendPrints, rule: noRule}
	p, declared, err := loadProgram(load.spec, h)
	h.answer(answer{declared: declared, loadErr: err})
	if err != nil {
		return
	}
	for {
		var next request
		parent.Receive(&next)
		for _, r := range p.compiled {
			r.quarantined = next.quarantined[r.id]
		}
		if next.test != nil {
			h.answer(answer{test: p.runTest(*next.test, h.soundGPU)})
		} else {
			h.answer(answer{results: p.runRound(next.node, next.calls)})
		}
	}
}

// A parentHost is the [host] of a program in a child process. The child opens no file of the policy itself.
type parentHost struct {
	parent     *child.Parent
	sendPrints bool
	// rule is the rule that the parent was last told of.
	rule ruleID
}

func (h *parentHost) answer(a answer) {
	h.parent.Send(&childMessage{kind: answerMessage, answer: &a})
}

func (h *parentHost) ask(kind messageKind, text string) reply {
	h.parent.Send(&childMessage{kind: kind, text: text})
	var r reply
	h.parent.Receive(&r)
	return r
}

func (h *parentHost) readFile(name string) (string, error) {
	r := h.ask(readFileMessage, name)
	return r.text, r.err
}

func (h *parentHost) confine(name string) error { return h.ask(confineMessage, name).err }

func (h *parentHost) soundGPU(model string) gpu.GPU { return *h.ask(soundGPUMessage, model).gpu }

func (h *parentHost) print(at, text string) {
	if h.sendPrints {
		h.parent.Send(&childMessage{kind: printMessage, at: at, text: text})
	}
}

func (h *parentHost) beginStatement(at string) {
	h.parent.Send(&childMessage{kind: statementMessage, at: at})
}

func (h *parentHost) beginRule(id ruleID) {
	if id != h.rule {
		h.rule = id
		h.parent.Send(&childMessage{kind: ruleMessage, rule: id})
	}
}

// stopTimeout is longer than a live call may take. A sound rule that was left with little of its round's time is
// cancelled early, and must not be quarantined for that.
func (*parentHost) stopTimeout() time.Duration { return liveLimits.call.time + 2*grace }

func (h *parentHost) abandon() {
	h.parent.Send(&childMessage{kind: unstoppableMessage})
	os.Exit(1)
}
