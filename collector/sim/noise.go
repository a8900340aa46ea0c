package sim

import "math"

// A salt is the last argument of hash or noise. It keeps apart the random numbers that are drawn from the same seed
// for different purposes. Add new salts at the end, or each seed would give another machine.
const (
	saltLoad = iota + 1
	saltMemory
	saltJitter
	saltIntensity
	saltBurst
	saltInlet
	saltSerial
	saltUUID
	saltErrorRate
	saltErrorHistory
	saltReplays
)

// hash mixes its arguments into a random number, with the finaliser of SplitMix64.
func hash(parts ...uint64) uint64 {
	var h uint64
	for _, part := range parts {
		h += part + 0x9e3779b97f4a7c15
		h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
		h = (h ^ h>>27) * 0x94d049bb133111eb
		h ^= h >> 31
	}
	return h
}

// noise is hash as a number from 0 up to 1. It uses the 53 bits that a float64 holds.
func noise(parts ...uint64) float64 { return math.Ldexp(float64(hash(parts...)>>11), -53) }
