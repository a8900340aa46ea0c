// Package identity decides which GPU is which: whether one is new, has moved, was replaced or is gone.
//
// The Sampler, package health and package registry each remember GPUs. Each passes those that it knows to [Compare],
// with what the driver lists, and acts on the answer.
package identity

import "slices"

// UsualMaxGPUs is a capacity for lists of GPUs that is enough on most machines. A list that is made with a constant
// capacity can stay off the heap.
const UsualMaxGPUs = 16

// A GPU is a UUID in a slot.
type GPU struct {
	UUID string
	// Address is the slot's PCI address, or "" if that is not known.
	Address string
}

// Known is a GPU that the caller remembers, in the slot where it was last seen.
type Known struct {
	GPU
	// Provisional is true if the GPU has yet to be seen in a listing whose result was settled. Such a GPU counts as
	// new, because it may be the replacement of one that was undecided.
	Provisional bool
}

// A Listing is what the driver has said of the machine's GPUs.
type Listing struct {
	// Identified holds the GPUs that have given their own UUID since the driver was opened.
	Identified []GPU
	// Complete is false while the driver cannot be used, or lists a GPU that has yet to give its UUID.
	Complete bool
	// Withheld holds the addresses of GPUs that the driver need not list, such as those given to a virtual machine.
	Withheld []string
}

// Find returns the identified GPU that has a UUID.
func (l *Listing) Find(uuid string) (GPU, bool) {
	for _, listed := range l.Identified {
		if listed.UUID == uuid {
			return listed, true
		}
	}
	return GPU{}, false
}

// Kind says what has happened to a GPU.
type Kind string

// These are the kinds of change to a GPU that is listed.
const (
	// New means that the GPU was not known, or only provisionally.
	New Kind = "new"
	// Moved means that the GPU is in another slot than before.
	Moved Kind = "moved"
)

// These are the kinds of change to a known GPU that is not listed. Exactly one applies to each.
const (
	// Undecided means that the listing is not complete, so the GPU may be one that has yet to give its UUID.
	Undecided Kind = "undecided"
	// Replaced means that a new GPU is in its slot, or that a known GPU is and a new one has come besides. The known
	// GPU alone proves nothing, because the bus may have been numbered anew when this one fell off it.
	Replaced Kind = "replaced"
	// Withheld means that the driver need not list the GPU in its slot.
	Withheld Kind = "withheld"
	// Foreign means that the GPU belongs to another machine. See [Result.OtherMachine].
	Foreign Kind = "foreign"
	// Missing means that nothing accounts for its absence.
	Missing Kind = "missing"
)

// A Change is one thing that has happened to one GPU.
type Change struct {
	Kind Kind
	UUID string
	// Address is the slot of a New or Moved GPU.
	Address string
	// Successor is the UUID of the GPU that took the place of a Replaced one.
	Successor string
}

// A Result is the difference between the known GPUs and a listing.
type Result struct {
	// Changes has those of the listed GPUs first. A provisional GPU in another slot is both New and Moved.
	Changes []Change
	// OtherMachine is true if none of the known GPUs is there and others are, as on a cloned image or a moved virtual
	// machine.
	OtherMachine bool
}

// Find returns the first change to a GPU, or the zero Change if there is none.
func (r Result) Find(uuid string) Change {
	for _, change := range r.Changes {
		if change.UUID == uuid {
			return change
		}
	}
	return Change{}
}

// Settled reports whether no GPU is undecided. Until then, the caller must hold new GPUs as provisional, or not at all.
func (r Result) Settled() bool {
	return !slices.ContainsFunc(r.Changes, func(change Change) bool { return change.Kind == Undecided })
}

// Compare says how a listing differs from the known GPUs. Only a complete listing can show that a GPU was replaced, is
// foreign or is missing. Compare allocates nothing if there is no difference.
func Compare(known []Known, listing Listing) Result {
	result := Result{OtherMachine: isOtherMachine(known, listing)}
	for _, listed := range listing.Identified {
		before, isKnown := find(known, listed.UUID)
		if !isKnown || before.Provisional {
			result.Changes = append(result.Changes, Change{Kind: New, UUID: listed.UUID, Address: listed.Address})
		}
		if isKnown && listed.Address != "" && listed.Address != before.Address {
			result.Changes = append(result.Changes, Change{Kind: Moved, UUID: listed.UUID, Address: listed.Address})
		}
	}

	for _, old := range known {
		if _, isListed := listing.Find(old.UUID); isListed {
			continue
		}
		change := Change{UUID: old.UUID}
		successor := newGPUAt(old.Address, known, listing)
		if successor == "" {
			successor = successorOfDisplaced(old, known, listing)
		}
		switch {
		case listing.Complete && successor != "":
			change.Kind = Replaced
			change.Successor = successor
		case slices.Contains(listing.Withheld, old.Address):
			change.Kind = Withheld
		case !listing.Complete:
			change.Kind = Undecided
		case result.OtherMachine:
			change.Kind = Foreign
		default:
			change.Kind = Missing
		}
		result.Changes = append(result.Changes, change)
	}
	return result
}

func find(known []Known, uuid string) (Known, bool) {
	for _, candidate := range known {
		if candidate.UUID == uuid {
			return candidate, true
		}
	}
	return Known{}, false
}

func isNew(uuid string, known []Known) bool {
	before, isKnown := find(known, uuid)
	return !isKnown || before.Provisional
}

// newGPUAt returns the UUID of the new GPU in a slot, or "" if there is none.
func newGPUAt(address string, known []Known, listing Listing) string {
	for _, listed := range listing.Identified {
		if address != "" && listed.Address == address && isNew(listed.UUID, known) {
			return listed.UUID
		}
	}
	return ""
}

// successorOfDisplaced returns the new GPU that makes up for an absent one whose slot a known GPU has taken. That
// happens when a GPU is replaced and others move at the same time. It returns "" unless there is a new GPU for each
// GPU that was displaced in this way.
func successorOfDisplaced(old Known, known []Known, listing Listing) string {
	var displaced, absentSlots []string
	for _, g := range known {
		if _, isListed := listing.Find(g.UUID); isListed || g.Address == "" {
			continue
		}
		absentSlots = append(absentSlots, g.Address)
		takenByKnown := func(listed GPU) bool { return listed.Address == g.Address && !isNew(listed.UUID, known) }
		if slices.ContainsFunc(listing.Identified, takenByKnown) {
			displaced = append(displaced, g.UUID)
		}
	}
	// A new GPU in the slot of an absent one has replaced that one, and cannot make up for another too.
	var spare []string
	for _, listed := range listing.Identified {
		if isNew(listed.UUID, known) && !slices.Contains(absentSlots, listed.Address) {
			spare = append(spare, listed.UUID)
		}
	}
	i := slices.Index(displaced, old.UUID)
	if i < 0 || len(spare) < len(displaced) {
		return ""
	}
	return spare[i]
}

func isOtherMachine(known []Known, listing Listing) bool {
	if !listing.Complete || len(listing.Identified) == 0 {
		return false
	}
	for _, listed := range listing.Identified {
		if !isNew(listed.UUID, known) {
			return false
		}
	}
	return slices.ContainsFunc(known, func(old Known) bool { return !old.Provisional })
}
