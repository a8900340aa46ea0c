//go:build race

package child

// addressesPerByte allows for the race detector's shadow of each byte.
const addressesPerByte = 8
