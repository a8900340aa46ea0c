// Command gputl shows the state of a machine's GPUs, as gputld sees it.
package main

import (
	"os"

	"github.com/gputl/gputl/internal/cli"
	"github.com/gputl/gputl/policy"
)

func main() {
	policy.Isolate()
	os.Exit(cli.Main(os.Args[1:]))
}
