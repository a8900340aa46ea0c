package cli_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rivo/uniseg"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/collector/smi"
	"github.com/gputl/gputl/internal/cli"
	"github.com/gputl/gputl/internal/server"
	. "github.com/gputl/gputl/internal/testkit"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"gputl": func() { os.Exit(cli.Main(os.Args[1:])) }})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:           "testdata",
		UpdateScripts: os.Getenv("UPDATE_GOLDEN") != "",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"serve": serve, "fits": fits},
	})
}

// serve starts a daemon in the test's process:
//
//	serve sim GPUS [ID=FAULT ...]
//	serve report FILE
//	serve stranger
//	serve nothing
func serve(ts *testscript.TestScript, _ bool, args []string) {
	handler := http.NotFoundHandler()
	if source := sourceOf(ts, args); source != nil {
		sampler := gpu.NewSampler(source)
		ts.Defer(func() { Check(sampler.Close()) })
		handler = (&server.Server{Sampler: sampler, Log: slog.New(slog.DiscardHandler)}).Handler(server.Local)
	}
	s := httptest.NewServer(handler)
	ts.Defer(s.Close)
	ts.Setenv("GPUTL_SERVER", s.URL)
	if args[0] == "nothing" {
		s.Close()
	}
}

func sourceOf(ts *testscript.TestScript, args []string) gpu.Source {
	switch args[0] {
	case "report":
		// The files of a script cannot hold what this stands for.
		return Must(smi.Parse(strings.NewReader(strings.ReplaceAll(ts.ReadFile(args[1]), "<CSI>", "\u009b"))))
	case "sim":
		frozen := time.Now()
		source := Must(sim.NewSource(sim.WithGPUs(Must(sim.ParseGPUs(args[1]))...), sim.WithClock(func() time.Time { return frozen })))
		for _, fault := range args[2:] {
			id, kind, _ := strings.Cut(fault, "=")
			ts.Check(source.Fault(id, kind))
		}
		return source
	}
	return nil
}

// fits checks that the last command's output keeps to 80 columns.
func fits(ts *testscript.TestScript, _ bool, _ []string) {
	for line := range strings.Lines(ts.ReadFile("stdout")) {
		if uniseg.StringWidth(line) > 80 {
			ts.Fatalf("too wide: %s", line)
		}
	}
}
