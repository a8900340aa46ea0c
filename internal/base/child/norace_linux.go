//go:build !race

package child

// addressesPerByte is the address space that a byte of memory takes. It is more with the race detector.
const addressesPerByte = 1
