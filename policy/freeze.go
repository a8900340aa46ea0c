package policy

import (
	"slices"

	"go.starlark.net/starlark"
)

// freeze makes values immutable, so that calls can share them and keep no state.
// It refuses a function that captures itself, on which Starlark's own Freeze would overflow the stack.
func freeze(values ...starlark.Value) error {
	search := cycleSearch{progress: map[starlark.Value]progress{}, queue: slices.Clone(values)}
	// The queue grows while it is walked.
	for i := 0; i < len(search.queue); i++ {
		if f := search.visit(search.queue[i]); f != nil {
			return errorAt(f.Position(), "function %s refers to itself, and a policy has no recursion", f.Name())
		}
	}
	for _, v := range values {
		v.Freeze()
	}
	return nil
}

// progress says how far a cycleSearch has come with one value.
type progress int

const (
	notVisited progress = iota
	beingVisited
	visited
)

// A cycleSearch looks for a cycle that passes only through functions and tuples. A list, a dict or a set notes that
// it is frozen, so a cycle through one of those is harmless. Their contents are queued for a search of their own.
type cycleSearch struct {
	progress map[starlark.Value]progress
	queue    []starlark.Value
}

// visit returns a function that is on a cycle, or nil.
func (s *cycleSearch) visit(v starlark.Value) *starlark.Function {
	switch v := v.(type) {
	case starlark.Tuple:
		return s.visitAll(v)
	case *starlark.Function:
		return s.visitFunction(v)
	case *starlark.Builtin:
		s.enqueue(v.Receiver())
	case *starlark.List, *starlark.Dict, *starlark.Set:
		s.queueContents(v.(starlark.Iterable))
	}
	return nil
}

func (s *cycleSearch) visitAll(values []starlark.Value) *starlark.Function {
	for _, v := range values {
		if f := s.visit(v); f != nil {
			return f
		}
	}
	return nil
}

func (s *cycleSearch) visitFunction(f *starlark.Function) *starlark.Function {
	switch s.progress[f] {
	case beingVisited:
		return f
	case visited:
		return nil
	}
	var held []starlark.Value
	for i := range f.NumFreeVars() {
		_, captured := f.FreeVar(i)
		held = append(held, captured)
	}
	for i := range f.NumParams() {
		held = append(held, f.ParamDefault(i))
	}

	s.progress[f] = beingVisited
	onCycle := s.visitAll(held)
	s.progress[f] = visited
	return onCycle
}

func (s *cycleSearch) queueContents(container starlark.Iterable) {
	if s.progress[container] == visited {
		return
	}
	s.progress[container] = visited
	for element := range starlark.Elements(container) {
		s.enqueue(element)
	}
	if dict, isDict := container.(*starlark.Dict); isDict {
		for _, value := range dict.Entries() {
			s.enqueue(value)
		}
	}
}

// enqueue leaves out the values that hold nothing, so that a long list of numbers does not take its memory twice.
func (s *cycleSearch) enqueue(v starlark.Value) {
	switch v.(type) {
	case starlark.NoneType, starlark.Bool, starlark.Int, starlark.Float, starlark.String:
	default:
		s.queue = append(s.queue, v)
	}
}
