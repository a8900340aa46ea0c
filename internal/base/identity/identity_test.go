package identity_test

import (
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/gputl/gputl/internal/base/identity"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// knownIn reads a letter for the GPU in each slot. A dash is an empty slot, and a capital is a provisional GPU.
func knownIn(slots string) []identity.Known {
	var known []identity.Known
	for slot, letter := range slots {
		if letter != '-' {
			g := identity.GPU{UUID: string(unicode.ToLower(letter)), Address: strconv.Itoa(slot)}
			known = append(known, identity.Known{GPU: g, Provisional: unicode.IsUpper(letter)})
		}
	}
	return known
}

// listingOf is like knownIn. A question mark is a GPU that has yet to give its UUID, and a star one that is withheld.
func listingOf(slots string) identity.Listing {
	listing := identity.Listing{Complete: true}
	for slot, letter := range slots {
		address := strconv.Itoa(slot)
		switch letter {
		case '-':
		case '?':
			listing.Complete = false
		case '*':
			listing.Withheld = append(listing.Withheld, address)
		default:
			listing.Identified = append(listing.Identified, identity.GPU{UUID: string(letter), Address: address})
		}
	}
	return listing
}

func describe(result identity.Result) string {
	var parts []string
	if result.OtherMachine {
		parts = append(parts, "other machine")
	}
	for _, change := range result.Changes {
		part := change.UUID + " " + string(change.Kind) + " " + change.Address + change.Successor
		parts = append(parts, strings.TrimSpace(part))
	}
	return strings.Join(parts, ", ")
}

func TestCompare(t *testing.T) {
	for _, c := range []struct{ name, known, listed, want string }{
		{"nothing has changed", "ab", "ab", ""},
		{"the first start", "", "ab", "a new 0, b new 1"},
		{"one is added", "a", "ax", "x new 1"},
		{"two change places", "ab", "ba", "b moved 0, a moved 1"},
		{"one is gone", "ab", "a-", "b missing"},
		{"all are gone", "ab", "--", "a missing, b missing"},
		{"one is replaced", "ab", "ax", "x new 1, b replaced x"},
		{"a new one takes the slot of one that moved", "ab", "axb", "x new 1, b moved 2"},
		{"the bus is numbered anew without one", "abc", "ac", "c moved 1, b missing"},
		{"one is replaced, and another moves into its slot", "abc", "bxc", "b moved 0, x new 1, a replaced x"},
		{"one is replaced, and the bus shifts", "abc", "-axc", "a moved 1, x new 2, c moved 3, b replaced x"},
		{"one new one for two displaced", "abcd", "cdx", "c moved 0, d moved 1, x new 2, a missing, b missing"},
		{"a new one replaces only one", "abc", "cx", "c moved 0, x new 1, a missing, b replaced x"},
		{"a new one elsewhere does not explain an empty slot", "ab", "a-x", "x new 2, b missing"},
		{"one is given to a virtual machine", "ab", "a*", "b withheld"},
		{"a clone", "abc", "x-*", "other machine, x new 0, a replaced x, b foreign, c withheld"},

		{"one is slow", "ab", "a?", "b undecided"},
		{"a slow one may be the one whose slot is taken", "abc", "x?c", "x new 0, a undecided, b undecided"},
		{"a slow one may show that it is no clone", "ab", "-?x", "x new 2, a undecided, b undecided"},
		{"a move needs no complete listing", "ab", "?a", "a moved 1, b undecided"},
		{"nor does being withheld", "ab", "?*", "a undecided, b withheld"},

		{"a provisional one replaces", "ab-X", "ax", "x new 1, x moved 1, b replaced x"},
		{"a provisional one does not hide a clone", "a-X", "--x", "other machine, x new 2, a foreign"},
		{"provisional ones alone make no clone", "X", "-y", "y new 1, x missing"},
	} {
		result := identity.Compare(knownIn(c.known), listingOf(c.listed))
		Equal(t, c.name, describe(result), c.want)
		Equal(t, c.name+": settled", result.Settled(), !strings.Contains(c.want, "undecided"))
	}
}

func TestAnUnknownAddressIsNoSlot(t *testing.T) {
	known := []identity.Known{{GPU: identity.GPU{UUID: "a", Address: "0"}}, {GPU: identity.GPU{UUID: "b"}}}
	listing := identity.Listing{Identified: []identity.GPU{{UUID: "a"}, {UUID: "x"}}, Complete: true}
	Equal(t, "changes", describe(identity.Compare(known, listing)), "x new, b missing")
}

// Compare runs in every scrape.
func TestNoDifferenceAllocatesNothing(t *testing.T) {
	known := knownIn("abcdefgh")
	listing := listingOf("abcdefgh")
	Equal(t, "allocations", testing.AllocsPerRun(10, func() { identity.Compare(known, listing) }), 0)
}
