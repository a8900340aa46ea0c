package policy

import (
	"slices"

	"go.starlark.net/starlark"
)

// freeze makes values immutable, so that calls can share them and keep no state.
// It refuses a function that captures itself, on which Starlark's own Freeze would overflow the stack.
func freeze(values ...starlark.Value) error {
	s := cycleSearch{state: map[starlark.Value]int{}, queue: slices.Clone(values)}
	for i := 0; i < len(s.queue); i++ {
		if f := s.visit(s.queue[i]); f != nil {
			return errorAt(f.Position(), "function %s refers to itself, and a policy has no recursion", f.Name())
		}
	}
	for _, v := range values {
		v.Freeze()
	}
	return nil
}

const (
	unseen = iota
	open
	closed
)

type cycleSearch struct {
	state map[starlark.Value]int
	queue []starlark.Value
}

// visit returns a function on a cycle, or nil. A list or a dict notes that it is frozen, and so breaks any cycle through it.
func (s *cycleSearch) visit(v starlark.Value) *starlark.Function {
	var inside []starlark.Value
	switch v := v.(type) {
	case starlark.Tuple:
		inside = v
	case *starlark.Builtin:
		s.queue = append(s.queue, v.Receiver())
	case *starlark.List, *starlark.Dict, *starlark.Set:
		if s.state[v] == unseen {
			s.state[v] = closed
			s.queue = slices.AppendSeq(s.queue, starlark.Elements(v.(starlark.Iterable)))
			if dict, ok := v.(*starlark.Dict); ok {
				for _, value := range dict.Entries() {
					s.queue = append(s.queue, value)
				}
			}
		}
	case *starlark.Function:
		switch s.state[v] {
		case open:
			return v
		case closed:
			return nil
		}
		s.state[v] = open
		defer func() { s.state[v] = closed }()
		for i := range v.NumFreeVars() {
			_, captured := v.FreeVar(i)
			inside = append(inside, captured)
		}
		for i := range v.NumParams() {
			inside = append(inside, v.ParamDefault(i))
		}
	}
	for _, part := range inside {
		if f := s.visit(part); f != nil {
			return f
		}
	}
	return nil
}
