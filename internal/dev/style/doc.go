// Package style tests the source for the rules of style that no linter holds.
package style
