package policy

import (
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	"github.com/gputl/gputl/collector/gpu"
)

// record returns a Starlark value with fields, which cannot be changed.
func record(kind string, fields starlark.StringDict) starlark.Value {
	return starlarkstruct.FromStringDict(starlark.String(kind), fields)
}

func frozen(v starlark.Value) starlark.Value {
	v.Freeze()
	return v
}

func frozenList[T any](items []T, view func(T) starlark.Value) starlark.Value {
	values := make([]starlark.Value, len(items))
	for i, item := range items {
		values[i] = view(item)
	}
	return frozen(starlark.NewList(values))
}

func stringList(items []string) starlark.Value {
	return frozenList(items, func(s string) starlark.Value { return starlark.String(s) })
}

func textOrNone(s string) starlark.Value {
	if s == "" {
		return starlark.None
	}
	return starlark.String(s)
}

func optionalInt(o gpu.Optional[int]) starlark.Value {
	if n, ok := o.Get(); ok {
		return starlark.MakeInt(n)
	}
	return starlark.None
}

func optionalFloat(o gpu.Value) starlark.Value {
	if n, ok := o.Get(); ok {
		return starlark.Float(n)
	}
	return starlark.None
}

// setKey sets an entry of a dict that is not yet frozen. That cannot fail, since a string can always be a key.
func setKey(dict *starlark.Dict, key string, value starlark.Value) {
	_ = dict.SetKey(starlark.String(key), value)
}
