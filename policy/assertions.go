package policy

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// An assertion is a built-in function with which a policy's test compares two values.
type assertion struct {
	operator syntax.Token
	// failure is the format of the error, and takes both values.
	failure string
}

var (
	assertEqual    = assertion{operator: syntax.EQL, failure: "got %s, want %s"}
	assertNotEqual = assertion{operator: syntax.NEQ, failure: "%s equals %s"}
	assertIn       = assertion{operator: syntax.IN, failure: "%s is not in %s"}
	assertNotIn    = assertion{operator: syntax.NOT_IN, failure: "%s is in %s"}
)

func (s assertion) check(_ *starlark.Thread, a arguments) (starlark.Value, error) {
	var got, want starlark.Value
	var message string
	if err := a.unpack("got", &got, "want", &want, "message??", &message); err != nil {
		return nil, err
	}
	holds, err := s.holds(got, want)
	if err != nil {
		return nil, err
	}
	if !holds {
		return nil, assertionFailed(message, fmt.Sprintf(s.failure, got, want))
	}
	return starlark.None, nil
}

func (s assertion) holds(got, want starlark.Value) (bool, error) {
	if s.operator == syntax.EQL || s.operator == syntax.NEQ {
		return starlark.Compare(s.operator, got, want)
	}
	result, err := starlark.Binary(s.operator, got, want)
	return result == starlark.True, err
}

func assertTrue(_ *starlark.Thread, a arguments) (starlark.Value, error) {
	var condition starlark.Value
	var message string
	if err := a.unpack("condition", &condition, "message??", &message); err != nil {
		return nil, err
	}
	if !condition.Truth() {
		return nil, assertionFailed(message, fmt.Sprintf("got %s, want something true", condition))
	}
	return starlark.None, nil
}

func assertionFailed(message, failure string) error {
	if message != "" {
		failure = message + ": " + failure
	}
	return errors.New(failure)
}
