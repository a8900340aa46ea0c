package topology

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"
)

// Seed returns text as a number if it is one, and otherwise a hash of it.
func Seed(text string) uint64 {
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return n
	}
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}
