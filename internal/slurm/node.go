package slurm

import (
	"slices"
	"strings"
)

// A Node is a node as Slurm reports it.
type Node struct {
	Name    string
	Comment string
	// Reason says why the node is out of service.
	Reason string
	// States are the node's state and flags, in lower case, such as "idle" and "drain".
	States []string
	// Gres lists the node's generic resources, as in "gpu:a100:2,gpu:v100:2".
	Gres string
}

func (n *Node) hasGPUs() bool {
	return strings.Contains(n.Gres, "gpu")
}

func (n *Node) hasAnyState(states ...string) bool {
	return slices.ContainsFunc(states, func(state string) bool { return slices.Contains(n.States, state) })
}

func (n *Node) isOutOfService() bool {
	return n.hasAnyState("drain", "down", "fail")
}

func (n *Node) isRebooting() bool {
	return n.hasAnyState("reboot_requested", "reboot_issued")
}

func (n *Node) isDrainedByGputl() bool {
	return n.hasAnyState("drain") && ourReason.MatchString(n.Reason)
}

func (n *Node) mustBeResumedByHand() bool {
	return n.isDrainedByGputl() && strings.Contains(n.Reason, byHand)
}
