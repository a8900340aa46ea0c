// Package eventlog keeps a bounded history in which a storm of one kind of
// entry pushes out only its own kind.
package eventlog

import (
	"cmp"
	"slices"
)

const (
	// PerKind is the most entries that are kept of one kind.
	PerKind = 100
	// PerTier is the most that are kept of one tier.
	PerTier = 500
)

// A Log holds entries of type T, whose kinds are of type K. The zero Log is empty.
type Log[K comparable, T any] struct {
	// Dropped counts the entries that were pushed out.
	Dropped int
	tiers   [tierCount]tier[K, T]
	added   int
}

type tier[K comparable, T any] struct {
	// byKind has the entries of each kind, oldest first. No list in it is empty.
	byKind map[K][]*entry[T]
	size   int
}

type entry[T any] struct {
	// order is the entry's place among all that were ever added.
	order int
	value T
}

// A Tier is how grave an entry is. No entry pushes out one of another tier.
type Tier int

const (
	harmless Tier = iota
	minor
	serious
	tierCount
)

// TierOf returns the tier of an entry by its state of health.
func TierOf(state string) Tier {
	switch state {
	case "healthy":
		return harmless
	case "degraded":
		return minor
	}
	return serious
}

// Add appends an entry. If that takes the log past a limit, it drops an old one.
func (l *Log[K, T]) Add(kind K, tier Tier, value T) {
	t := &l.tiers[tier]
	if t.byKind == nil {
		t.byKind = map[K][]*entry[T]{}
	}
	l.added++
	t.byKind[kind] = append(t.byKind[kind], &entry[T]{order: l.added, value: value})
	t.size++
	switch {
	case len(t.byKind[kind]) > PerKind:
		l.drop(t, kind)
	case t.size > PerTier:
		l.drop(t, t.commonestKind())
	}
}

// commonestKind returns the kind that has the most entries. Of several, it takes the one that has been quiet longest.
func (t *tier[K, T]) commonestKind() K {
	var commonest K
	var mostEntries, quietSince int
	for kind, entries := range t.byKind {
		newest := entries[len(entries)-1].order
		winsTie := len(entries) == mostEntries && newest < quietSince
		if len(entries) > mostEntries || winsTie {
			commonest = kind
			mostEntries = len(entries)
			quietSince = newest
		}
	}
	return commonest
}

// drop removes an old entry of a kind. The very first stays for as long as it can, since it shows how trouble began.
func (l *Log[K, T]) drop(t *tier[K, T], kind K) {
	entries := t.byKind[kind]
	switch len(entries) {
	case 1:
		delete(t.byKind, kind)
	case 2:
		t.byKind[kind] = slices.Delete(entries, 0, 1)
	default:
		t.byKind[kind] = slices.Delete(entries, 1, 2)
	}
	t.size--
	l.Dropped++
}

// TakeLast removes and returns the newest entry of a kind.
func (l *Log[K, T]) TakeLast(kind K) (value T, ok bool) {
	return l.take(kind, func(e, best *entry[T]) bool { return best == nil || e.order > best.order })
}

// TakeFirst removes and returns the oldest entry of a kind that matches.
func (l *Log[K, T]) TakeFirst(kind K, matches func(T) bool) (value T, ok bool) {
	return l.take(kind, func(e, best *entry[T]) bool {
		isOlder := best == nil || e.order < best.order
		return isOlder && matches(e.value)
	})
}

// take removes and returns the best entry of a kind in any tier. isBetter gets a nil best until it has accepted one.
func (l *Log[K, T]) take(kind K, isBetter func(e, best *entry[T]) bool) (value T, ok bool) {
	var from *tier[K, T]
	var best *entry[T]
	for i := range l.tiers {
		for _, e := range l.tiers[i].byKind[kind] {
			if isBetter(e, best) {
				from = &l.tiers[i]
				best = e
			}
		}
	}
	if best == nil {
		return value, false
	}
	from.byKind[kind] = slices.DeleteFunc(from.byKind[kind], func(e *entry[T]) bool { return e == best })
	if len(from.byKind[kind]) == 0 {
		delete(from.byKind, kind)
	}
	from.size--
	return best.value, true
}

// All returns the entries, oldest first.
func (l *Log[K, T]) All() []T {
	var all []*entry[T]
	for _, t := range l.tiers {
		for _, entries := range t.byKind {
			all = append(all, entries...)
		}
	}
	slices.SortFunc(all, func(a, b *entry[T]) int { return cmp.Compare(a.order, b.order) })
	values := make([]T, len(all))
	for i, e := range all {
		values[i] = e.value
	}
	return values
}
