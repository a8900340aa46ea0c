package topology

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"
)

// Seed returns the number that text is, or else one made from it.
func Seed(text string) uint64 {
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return n
	}
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}
