// Package hostname names this node.
package hostname

import (
	"cmp"
	"os"
)

// Get returns $NODE_NAME, by which a pod is told its node, or else the machine's name.
func Get() string {
	own, _ := os.Hostname() // It is "" if it cannot be had.
	return cmp.Or(os.Getenv("NODE_NAME"), own)
}
