package slurm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gputl/gputl/internal/base/store"
)

// An Outcome says what a hook has done, or with DryRun would do.
type Outcome struct {
	Node   string `json:"node"`
	Action Action `json:"action"`
	// Message is a sentence, and Reason what Slurm is given for a drain.
	Message string `json:"message"`
	Reason  string `json:"reason,omitempty"`
	DryRun  bool   `json:"dry_run"`

	// out is true if the node has a fault and is out of service, and lost if that fault is a lost GPU.
	out, lost bool
}

// An Action is what is done to a node.
type Action string

// The actions. Refused is a drain that the cap has stopped.
const (
	None    Action = "none"
	Drain   Action = "drain"
	Resume  Action = "resume"
	Refused Action = "refused"
)

func (h *Hooks) outcome(a Action, format string, args ...any) Outcome {
	return Outcome{Node: h.Node, Action: a, Message: fmt.Sprintf(format, args...), DryRun: h.DryRun}
}

func (h *Hooks) unknownNode() error {
	return fmt.Errorf("sinfo lists no node %q in any partition; set --node", h.Node)
}

func (h *Hooks) self(ctx context.Context) (Node, error) {
	nodes, err := h.Controller.Nodes(ctx, h.Node)
	if err != nil {
		return Node{}, err
	}
	if len(nodes) != 1 || nodes[0].Name != h.Node {
		return Node{}, h.unknownNode()
	}
	return nodes[0], nil
}

func (h *Hooks) update(ctx context.Context, fields ...string) error {
	if h.DryRun {
		return nil
	}
	return h.Controller.Update(ctx, h.Node, fields...)
}

const drainsVersion = 1

// drains is the record of the last day's drains. Its lock also keeps two hooks of one node from acting at once.
type drains struct {
	Times []time.Time `json:"times"`
	file  *store.File
	// trouble is why it cannot be trusted to be whole.
	trouble error
}

func (h *Hooks) openDrains(ctx context.Context) (*drains, error) {
	open := store.Open[drains]
	if h.DryRun {
		open = func(path string, version int) (*store.File, *drains, error) {
			stored, err := store.Load[drains](path, version)
			return new(store.File), stored, err
		}
	}
	for {
		file, stored, err := open(h.State.SlurmDrains(), drainsVersion)
		if !errors.Is(err, store.ErrLocked) {
			d := &drains{file: file, trouble: err}
			if stored != nil {
				d.Times = slices.DeleteFunc(stored.Times, func(t time.Time) bool { return time.Since(t) > 24*time.Hour })
			}
			return d, nil
		}
		file.Close()
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// drain takes the node out for a fault, unless it is out or the cap is reached.
func (h *Hooks) drain(ctx context.Context, self Node, f *fault, record *drains) (o Outcome, err error) {
	reason := f.reason
	if self.isOurs() && strings.Contains(self.Reason, byHand) || !self.isOut() && len(record.Times) > 0 {
		reason += byHand
	}
	drain := func() error { return h.update(ctx, "state=drain", "reason="+reason) }
	switch {
	case f.ofDriver && !self.hasGPUs():
		return h.outcome(None, "The driver does not work, but Slurm has no GPU on %s.", h.Node), nil
	case self.isOurs() && (self.Reason == reason || self.is("reboot_requested", "reboot_issued")):
		err = errDrained
	case self.isOurs():
		err = drain()
	case self.isOut():
		err = errTaken
	case f.lost:
		err = drain()
	default:
		err = h.withinCap(ctx, drain)
	}

	switch {
	case errors.Is(err, errDrained):
		o, err = h.outcome(None, "%s stays drained: %s", h.Node, self.Reason), nil
	case errors.Is(err, errTaken):
		o, err = h.outcome(None, "Someone else has taken %s out, so its reason is left alone. Ours would be: %s", h.Node, reason), nil
	case errors.Is(err, errCapped):
		o, err = h.outcome(Refused, "%s is not drained, since %v. Its reason would be: %s", h.Node, err, reason), nil
	case err != nil:
		o = h.outcome(Refused, "%s could not be drained. Its reason would be: %s", h.Node, reason)
	default:
		if o = h.outcome(Drain, "Drain %s: %s", h.Node, reason); !self.isOurs() && !h.DryRun {
			if err := record.add(); err != nil {
				h.Warn(fmt.Errorf("cannot record the drain: %w", err))
			}
		}
	}
	o.Reason, o.out = reason, o.Action != Refused
	return o, err
}

func (d *drains) add() error {
	d.Times = append(d.Times, time.Now().UTC())
	data, err := json.Marshal(d)
	if err != nil {
		return err
	}
	return d.file.Save(data)
}

// resume lifts our own drain from a node that has no fault. A doubt, unless it is "", says why not to.
func (h *Hooks) resume(ctx context.Context, self Node, doubt string, record *drains) (Outcome, error) {
	switch {
	case !self.isOut():
		return h.outcome(None, "%s is in service.", h.Node), nil
	case !self.isOurs():
		return h.outcome(None, "Someone else has taken %s out, so it is left alone: %s", h.Node, self.Reason), nil
	case strings.Contains(self.Reason, byHand):
		doubt = "it was drained twice in a day, so resume it by hand"
	case self.is("reboot_requested", "reboot_issued"):
		doubt = "a reboot is under way"
	case record.trouble != nil:
		doubt = fmt.Sprint("there is no telling how often it was drained: ", record.trouble)
	}
	if doubt != "" {
		return h.outcome(None, "%s stays drained, since %s.", h.Node, doubt), nil
	}
	if err := h.update(ctx, "state=resume"); err != nil {
		return Outcome{}, err
	}
	return h.outcome(Resume, "Resume %s, which was drained for: %s", h.Node, self.Reason), nil
}
