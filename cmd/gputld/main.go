// Command gputld exports the state of NVIDIA GPUs to Prometheus.
package main

import (
	"fmt"
	"os"
	"runtime"
)

func main() {
	app, f := newApp()
	if _, err := app.Parse(os.Args[1:]); err != nil {
		hint := "try --help"
		if text := err.Error(); text == "unexpected false" || text == "unexpected true" {
			hint = "a switch takes no value: it is --NAME or --no-NAME"
		}
		fmt.Fprintf(os.Stderr, "gputld: %v; %s\n", err, hint)
		os.Exit(2)
	}
	// On a server with hundreds of cores, each would get its own caches and collector thread.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 2))
	}
	logger := f.log.New()
	if err := run(f, logger); err != nil {
		logger.Error("cannot run", "err", err)
		os.Exit(1)
	}
}
