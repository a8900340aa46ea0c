// Package cli holds the commands of gputl.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kingpin/v2"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/buildinfo"
)

// An env is what every command runs with.
type env struct {
	ctx                       context.Context
	out                       *printer
	server, tokenFile, format string
}

// A declarer adds commands, with their arguments, and says what each does.
type declarer struct {
	*kingpin.Application
	actions map[string]func(*env) error
}

// does sets the action of a command that needs no daemon.
func (d declarer) does(cmd *kingpin.CmdClause, action func(*env) error) {
	d.actions[cmd.FullCommand()] = action
}

// asks sets the action of a command that talks to gputld.
func (d declarer) asks(cmd *kingpin.CmdClause, action func(*env, *api.Client) error) {
	d.does(cmd, func(e *env) error {
		client, err := e.client()
		if err != nil {
			return err
		}
		return action(e, client)
	})
}

var commands = []func(declarer){
	declareHealth, declareStatus, declareCheck, declareEvents, declareChecks, declareDiagnose, declareRepairs, declarePause, declareSim,
}

// An exit is an outcome with a status of its own. Its error may be nil.
type exit struct {
	status int
	err    error
}

func (e exit) Error() string { return fmt.Sprint(e.err) }

// Main runs gputl, and returns its exit status.
func Main(args []string) int {
	e := &env{ctx: context.Background(), out: newPrinter(os.Stdout)}
	app := kingpin.New("gputl", "Shows whether a machine's NVIDIA GPUs are fit for work, and what to do if not.").Version(buildinfo.Print("gputl")).UsageWriter(os.Stdout)
	app.HelpFlag.Short('h')
	app.Flag("server", "URL or socket of gputld. By default it is the socket, if that can be opened, and else http://"+api.DefaultAddress+".").Envar("GPUTL_SERVER").StringVar(&e.server)
	app.Flag("token-file", "File with gputld's token, for changes through a URL.").Envar("GPUTL_TOKEN_FILE").PlaceHolder("FILE").StringVar(&e.tokenFile)
	app.Flag("output", "Form of the output: text or json.").Short('o').Default("text").EnumVar(&e.format, "text", "json")
	d := declarer{app, map[string]func(*env) error{}}
	for _, declare := range commands {
		declare(d)
	}

	name, err := app.Parse(protectDashes(args))
	if err != nil {
		err = exit{2, fmt.Errorf("%w; try --help", err)}
	} else if err = d.actions[name](e); err == nil {
		err = e.out.err
	}
	outcome := exit{1, err}
	if err == nil {
		return 0
	}
	if errors.As(err, &outcome); outcome.err != nil {
		fmt.Fprintf(os.Stderr, "gputl: %s\n", safe(outcome.err.Error()))
	}
	return outcome.status
}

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

// stdinName stands for "-" on its way through kingpin, which would take that for an empty flag.
const stdinName = "\x00stdin"

func protectDashes(args []string) []string {
	// kingpin also reads an argument that starts with @ as a file of more arguments.
	kingpin.EnableFileExpansion = false
	protected := append([]string{}, args...)
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		if args[i] == "-" {
			protected[i] = stdinName
		}
	}
	return protected
}
