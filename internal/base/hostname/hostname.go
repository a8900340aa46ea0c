// Package hostname names this node.
package hostname

import (
	"cmp"
	"os"
)

// Get returns $NODE_NAME, which tells a pod the name of its node, or else the machine's host name.
func Get() string {
	machine, _ := os.Hostname() // The name is "" if it cannot be read.
	return cmp.Or(os.Getenv("NODE_NAME"), machine)
}
