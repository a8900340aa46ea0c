// Package cli holds the commands of gputl.
package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kingpin/v2"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/buildinfo"
)

// An env is what every command runs with.
type env struct {
	ctx    context.Context
	out    *printer
	server string
	format string
}

// A command declares itself and its arguments, and returns its name and what it does.
type command func(*kingpin.Application) (*kingpin.CmdClause, func(*env) error)

var commands = []command{statusCommand}

// Main runs gputl, and returns its exit status.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	e := &env{ctx: ctx, out: newPrinter(os.Stdout)}

	app := kingpin.New("gputl", "Shows the state of a machine's NVIDIA GPUs.").Version(buildinfo.Print("gputl")).UsageWriter(os.Stdout)
	app.HelpFlag.Short('h')
	app.Flag("server", "URL of gputld.").Envar("GPUTL_SERVER").Default("http://" + api.DefaultAddress).StringVar(&e.server)
	app.Flag("output", "Form of the output: text or json.").Short('o').Default("text").EnumVar(&e.format, "text", "json")
	actions := map[string]func(*env) error{}
	for _, declare := range commands {
		clause, action := declare(app)
		actions[clause.FullCommand()] = action
	}

	name, err := app.Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "gputl: %s; try --help\n", safe(err.Error()))
		return 2
	}
	if err = actions[name](e); err == nil {
		err = e.out.err
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "gputl: %s\n", safe(err.Error()))
		return 1
	}
	return 0
}

func (e *env) client() (*api.Client, error) { return api.NewClient(e.server) }

// report prints value as JSON if that was asked for, and otherwise calls text.
func (e *env) report(value any, text func(*printer)) error {
	if e.format != "json" {
		text(e.out)
		return nil
	}
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	e.out.write(escapeUnsafe(string(data)) + "\n")
	return nil
}
