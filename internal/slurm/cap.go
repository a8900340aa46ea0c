package slurm

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Cap is how many nodes our drains may take.
type Cap struct {
	value     float64
	isPercent bool
}

// ParseCap reads "10%" or "3".
func ParseCap(text string) (c Cap, err error) {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	c.value, err = strconv.ParseFloat(number, 64)
	c.isPercent = isPercent
	if err != nil || !(c.value >= 0) || isPercent && c.value > 100 || !isPercent && c.value != float64(int32(c.value)) {
		return c, fmt.Errorf("--max-drained is a share such as 10%% or a number of nodes, not %q", text)
	}
	return c, nil
}

// of returns the cap in nodes. A share is of those with GPUs, and is one node at the least.
func (c Cap) of(nodes []Node) int {
	if !c.isPercent || c.value == 0 {
		return int(c.value)
	}
	withGPUs := 0
	for i := range nodes {
		if nodes[i].hasGPUs() {
			withGPUs++
		}
	}
	if withGPUs == 0 {
		withGPUs = len(nodes)
	}
	return max(1, int(c.value*float64(withGPUs)/100))
}

func (n *Node) isOut() bool  { return n.is("drain", "down", "fail") }
func (n *Node) isOurs() bool { return n.is("drain") && ourReason.MatchString(n.Reason) }

// claimLife is well past the time for which a hook runs. It ends the claim of one that was killed.
const claimLife = 2 * time.Minute

var claimMark = regexp.MustCompile(` ?\[gputl claim (\d+)\]`)

func (n *Node) isClaiming() bool {
	m := claimMark.FindStringSubmatch(n.Comment)
	if m == nil {
		return false
	}
	at, _ := strconv.ParseInt(m[1], 10, 64)
	return time.Since(time.Unix(at, 0)).Abs() < claimLife
}

var (
	errCapped  = errors.New("the cap on our drains is reached")
	errCrowded = fmt.Errorf("%w: other nodes are about to drain", errCapped)
	errDrained = errors.New("we have drained the node already")
	errTaken   = errors.New("someone else has taken the node out")
)

// withinCap calls drain if that keeps our drains within the cap, even when all nodes try at once.
//
// Slurm has no test-and-set. So a node first says in its comment that it wants
// to drain, then looks, and drains only if it sees fewer drains and other claims
// than the cap. Of any nodes that drain, the last to look has seen all the others.
// Where too many want to, those with later names give way.
func (h *Hooks) withinCap(ctx context.Context, drain func() error) error {
	var self Node
	claimed := false
	defer func() {
		if claimed {
			h.unclaim(ctx, self)
		}
	}()
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		nodes, err := h.Controller.Nodes(ctx, "")
		if err != nil {
			return err
		}
		i := slices.IndexFunc(nodes, func(n Node) bool { return n.Name == h.Node })
		if i < 0 {
			return h.unknownNode()
		}
		self = nodes[i]
		limit, drained, ahead, behind := h.Cap.of(nodes), 0, 0, 0
		for k := range nodes {
			switch n := &nodes[k]; {
			case k == i:
			case n.isOurs():
				drained++
			case n.isClaiming() && n.Name < h.Node:
				ahead++
			case n.isClaiming():
				behind++
			}
		}

		switch {
		case self.isOut():
			return errTaken
		case drained+ahead >= limit:
			return fmt.Errorf("%w: %d of %d nodes at most", errCapped, limit, len(nodes))
		case (h.DryRun || claimed) && drained+ahead+behind < limit:
			return drain()
		case h.DryRun:
			return errCrowded
		case !claimed:
			claimed = true
			mark := fmt.Sprintf(" [gputl claim %d]", time.Now().Unix())
			if err := h.Controller.Update(ctx, h.Node, "comment="+strings.TrimPrefix(claimMark.ReplaceAllString(self.Comment, "")+mark, " ")); err != nil {
				return err
			}
		default:
			select {
			case <-ctx.Done():
				return errCrowded
			case <-time.After(pause):
			}
		}
	}
}

// unclaim puts a node's comment back as it was.
func (h *Hooks) unclaim(ctx context.Context, self Node) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if err := h.Controller.Update(ctx, h.Node, "comment="+claimMark.ReplaceAllString(self.Comment, "")); err != nil {
		h.Warn(err)
	}
}
