package testkit

import (
	"cmp"
	"errors"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
)

// Equal fails the test if two values differ.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %#v, want %#v", what, got, want)
	}
}

// NotEqual fails the test if two values are the same.
func NotEqual[T comparable](t testing.TB, what string, got, unwanted T) {
	t.Helper()
	if got == unwanted {
		t.Errorf("%s = %#v, want another value", what, got)
	}
}

// DeepEqual fails the test if two slices, maps or structs differ. It compares unexported fields too.
func DeepEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	allFields := gocmp.Exporter(func(reflect.Type) bool { return true })
	if diff := gocmp.Diff(want, got, allFields); diff != "" {
		t.Errorf("%s differs (-want +got):\n%s", what, diff)
	}
}

// AtLeast fails the test if a value is below a limit, or is NaN.
func AtLeast[T cmp.Ordered](t testing.TB, what string, got, limit T) {
	t.Helper()
	if inRange := got >= limit; !inRange {
		t.Errorf("%s = %v, want at least %v", what, got, limit)
	}
}

// AtMost fails the test if a value is above a limit, or is NaN.
func AtMost[T cmp.Ordered](t testing.TB, what string, got, limit T) {
	t.Helper()
	if inRange := got <= limit; !inRange {
		t.Errorf("%s = %v, want at most %v", what, got, limit)
	}
}

// Near fails the test if a number is further than tolerance from another, or is NaN.
func Near(t testing.TB, what string, got, want, tolerance float64) {
	t.Helper()
	if inRange := math.Abs(got-want) <= tolerance; !inRange {
		t.Errorf("%s = %v, want %v ± %v", what, got, want, tolerance)
	}
}

// Contains fails the test for each part that a text lacks.
func Contains(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%.4000s", what, part, text)
		}
	}
}

// Lacks fails the test for each part that a text contains.
func Lacks(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%s contains %q:\n%.4000s", what, part, text)
		}
	}
}

// Matches fails the test if a regular expression matches no part of a text.
func Matches(t testing.TB, what, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("%s does not match %q:\n%.4000s", what, pattern, text)
	}
}

// Includes fails the test if a list lacks an item.
func Includes[T comparable](t testing.TB, what string, list []T, item T) {
	t.Helper()
	if !slices.Contains(list, item) {
		t.Errorf("%s = %v, want it to include %v", what, list, item)
	}
}

// ErrorIs fails the test unless err is target or wraps it.
func ErrorIs(t testing.TB, what string, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Errorf("%s = %v, want %v", what, err, target)
	}
}

// ErrorContains fails the test unless there is an error, and its message has each of the parts.
func ErrorContains(t testing.TB, what string, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("%s = nil, want an error with %q", what, parts)
		return
	}
	Contains(t, what, err.Error(), parts...)
}
