// Package cli holds the commands of gputl.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kingpin/v2"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/buildinfo"
)

// An env is what every command runs with.
type env struct {
	ctx    context.Context
	out    *printer
	format string
	// oneLine puts JSON on one line, as in a stream.
	oneLine bool
	connection
}

// A declarer adds commands, with their arguments, and says what each does.
type declarer struct {
	*kingpin.Application
	env     *env
	actions map[string]func(*env) error
	// groups holds, by its name, the heading under which a command is listed.
	groups map[string]group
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
	declareStatus, declareHealth, declareCheck, declareEvents, declareChecks, declareDiagnose, declareRepairs, declarePause,
	declareRegistry, declarePolicy, declareAllocate, declareOptimize, declareFleet, declareAssess, declareSlurm, declareSim, declareCompletion,
}

// An exit is an outcome with a status of its own. Its error may be nil.
type exit struct {
	status int
	err    error
}

func (e exit) Error() string { return fmt.Sprint(e.err) }

func declareAll(e *env) declarer {
	app := kingpin.New("gputl", "Shows whether a machine's NVIDIA GPUs are fit for work, and what to do if not.").Version(buildinfo.Print("gputl")).UsageWriter(os.Stdout)
	app.HelpFlag.Short('h').Help("Show the help of a command.")
	app.Flag("output", "Form of the output: text or json.").Short('o').Default("text").HintOptions("text", "json").StringVar(&e.format)
	e.declareFlags(app)
	d := declarer{app, e, map[string]func(*env) error{}, map[string]group{}}
	d.declareHelp()
	for _, declare := range commands {
		declare(d)
	}
	return d
}

// Main runs gputl, and returns its exit status.
func Main(args []string) int {
	e := &env{ctx: context.Background(), out: newPrinter(os.Stdout)}
	d := declareAll(e)
	name, err := d.Parse(protectDashes(args))
	if err != nil {
		err = exit{2, d.usageError(args, err)}
	} else if !hasFormat(name, e.format) {
		err = exit{2, fmt.Errorf("%s has no -o %.20q; there are text and json, and for assess also csv and html", name, e.format)}
	} else if err = d.actions[name](e); err == nil {
		err = e.out.err
	}
	outcome := exit{1, err}
	if err == nil {
		return 0
	}
	if errors.As(err, &outcome); outcome.err != nil {
		complain(outcome.err.Error())
	}
	return outcome.status
}

func hasFormat(command, format string) bool {
	return format == "text" || format == "json" || command == "assess" && (format == "csv" || format == "html")
}

// report prints value as JSON if that was asked for, and otherwise calls text.
func (e *env) report(value any, text func(*printer)) error {
	if e.format != "json" {
		text(e.out)
		return nil
	}
	var data strings.Builder
	encoder := json.NewEncoder(&data)
	if encoder.SetEscapeHTML(false); !e.oneLine {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(value); err != nil {
		return err
	}
	e.out.write(escapeUnsafe(data.String()))
	return nil
}

func complain(text string) { fmt.Fprintf(os.Stderr, "gputl: %s\n", safe(text)) }

// warn prints what must be seen, but is no part of a command's output.
func warn(text string) { fmt.Fprintf(os.Stderr, "Warning: %s\n", safe(text)) }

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
