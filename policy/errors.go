package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/gputl/gputl/internal/base/suggest"
)

// maxMessage bounds, in characters, the text that a policy can put in a log or a verdict.
const maxMessage = 500

func shortened(text string) string {
	return strings.ToValidUTF8(fmt.Sprintf("%.*s", maxMessage, text), "\uFFFD")
}

// A placedError is a mistake with its file, line and column.
type placedError struct {
	at      syntax.Position
	message string
}

func (e *placedError) Error() string { return e.at.String() + ": " + shortened(e.message) }

func errorAt(at syntax.Position, format string, args ...any) error {
	return &placedError{at, fmt.Sprintf(format, args...)}
}

// locate returns the innermost cause of an error that has a place in a file.
func (p *program) locate(err error) error {
	located := err
	for ; err != nil; err = errors.Unwrap(err) {
		switch e := err.(type) { //nolint:errorlint // It is unwrapped step by step.
		case *placedError:
			return e
		case syntax.Error:
			return &placedError{e.Pos, e.Msg}
		case *starlark.EvalError:
			message := strings.TrimPrefix(e.Msg, "Starlark computation cancelled: ")
			// A built-in function has no line.
			for _, frame := range slices.Backward(e.CallStack) {
				if frame.Pos.Line > 0 {
					located = &placedError{p.argumentAt(frame.Pos, message), message}
					break
				}
			}
		}
	}
	return located
}

var namedArgument = regexp.MustCompile(`^\w+: (?:for parameter|unexpected keyword argument) "?(\w+)`)

// argumentAt narrows the place of a call, which may span many lines, to the argument that a message is about.
func (p *program) argumentAt(at syntax.Position, message string) syntax.Position {
	m, tree := namedArgument.FindStringSubmatch(message), p.trees[at.Filename()]
	if m == nil || tree == nil {
		return at
	}
	found := at
	walk(tree, func(c *syntax.CallExpr) {
		for _, arg := range c.Args {
			if named, ok := arg.(*syntax.BinaryExpr); ok && named.Op == syntax.EQ && samePlace(c.Lparen, at) && named.X.(*syntax.Ident).Name == m[1] {
				found = syntax.Start(named)
			}
		}
	})
	return found
}

func samePlace(a, b syntax.Position) bool { return a.Line == b.Line && a.Col == b.Col }

// walk calls f for each node of one type.
func walk[T syntax.Node](root syntax.Node, f func(T)) {
	syntax.Walk(root, func(n syntax.Node) bool {
		if n, ok := n.(T); ok {
			f(n)
		}
		return true
	})
}

// withSuggestions returns the first error of the resolver, which suggests only the file's own names.
func withSuggestions(err error, names starlark.StringDict) error {
	var list resolve.ErrorList
	if !errors.As(err, &list) {
		return err
	}
	message := list[0].Msg
	if word, undefined := strings.CutPrefix(message, "undefined: "); undefined && !strings.Contains(word, " ") {
		message += suggest.Hint(word, append(names.Keys(), starlark.Universe.Keys()...))
	}
	return &placedError{list[0].Pos, message}
}
