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
	tiers   [3]tier[K, T]
	added   int
}

type tier[K comparable, T any] struct {
	kinds map[K][]*entry[T]
	size  int
}

type entry[T any] struct {
	order int
	value T
}

// A Tier is how grave an entry is. No entry pushes out one of another tier.
type Tier int

// TierOf returns the tier of an entry by its state of health.
func TierOf(state string) Tier {
	switch state {
	case "healthy":
		return 0
	case "degraded":
		return 1
	}
	return 2
}

// Add appends an entry.
func (l *Log[K, T]) Add(kind K, tier Tier, value T) {
	t := &l.tiers[tier]
	if t.kinds == nil {
		t.kinds = map[K][]*entry[T]{}
	}
	l.added++
	t.kinds[kind] = append(t.kinds[kind], &entry[T]{l.added, value})
	if t.size++; len(t.kinds[kind]) > PerKind {
		l.drop(t, kind)
	} else if t.size > PerTier {
		l.drop(t, t.commonest())
	}
}

// commonest returns the kind with most entries, and of those the one that has been quiet longest.
func (t *tier[K, T]) commonest() (found K) {
	most, quietSince := 0, 0
	for kind, entries := range t.kinds {
		if last := entries[len(entries)-1].order; len(entries) > most || len(entries) == most && last < quietSince {
			found, most, quietSince = kind, len(entries), last
		}
	}
	return found
}

// drop removes an old entry of a kind. The very first stays for as long as it can, since it shows how trouble began.
func (l *Log[K, T]) drop(t *tier[K, T], kind K) {
	entries := t.kinds[kind]
	switch len(entries) {
	case 1:
		delete(t.kinds, kind)
	case 2:
		t.kinds[kind] = slices.Delete(entries, 0, 1)
	default:
		t.kinds[kind] = slices.Delete(entries, 1, 2)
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
	return l.take(kind, func(e, best *entry[T]) bool { return (best == nil || e.order < best.order) && matches(e.value) })
}

func (l *Log[K, T]) take(kind K, isBetter func(e, best *entry[T]) bool) (value T, ok bool) {
	var from *tier[K, T]
	var best *entry[T]
	for i := range l.tiers {
		for _, e := range l.tiers[i].kinds[kind] {
			if isBetter(e, best) {
				from, best = &l.tiers[i], e
			}
		}
	}
	if best == nil {
		return value, false
	}
	from.kinds[kind] = slices.DeleteFunc(from.kinds[kind], func(e *entry[T]) bool { return e == best })
	if len(from.kinds[kind]) == 0 {
		delete(from.kinds, kind)
	}
	from.size--
	return best.value, true
}

// All returns the entries, oldest first.
func (l *Log[K, T]) All() []T {
	var all []*entry[T]
	for _, t := range l.tiers {
		for _, entries := range t.kinds {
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
