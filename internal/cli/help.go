package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/alecthomas/kingpin/v2"

	"github.com/gputl/gputl/internal/base/suggest"
)

// A group is a heading in the list of commands.
type group string

const (
	look    group = "Look"
	mend    group = "Repair"
	manage  group = "Pools and policy"
	cluster group = "Cluster"
	other   group = "Other"
)

var groups = []group{look, mend, manage, cluster, other}

// command adds a command. Its examples are what follows "gputl".
func (d declarer) command(g group, name, help string, examples ...string) *kingpin.CmdClause {
	d.groups[name] = g
	return d.Command(name, help).HelpLong(strings.Join(examples, "\n"))
}

func subcommand(parent *kingpin.CmdClause, name, help string, examples ...string) *kingpin.CmdClause {
	return parent.Command(name, help).HelpLong(strings.Join(examples, "\n"))
}

// declareHelp replaces kingpin's, which prints every flag of every command at once.
func (d declarer) declareHelp() {
	d.UsageFuncs(template.FuncMap{"help": func(cmd *kingpin.CmdModel) string {
		var text strings.Builder
		p := &printer{w: &text, colour: d.env.out.colour}
		if cmd == nil {
			d.printOverallHelp(p)
		} else {
			printHelp(p, cmd)
		}
		return text.String()
	}})
	d.UsageTemplate("{{help .Context.SelectedCommand}}")
}

func (d declarer) printOverallHelp(p *printer) {
	app := d.Model()
	p.line(plain, "%s", app.Help)
	p.entries("Usage", [][2]string{{"gputl COMMAND [FLAGS]", ""}})
	for _, g := range groups {
		p.entries(string(g), commandEntries(slices.DeleteFunc(slices.Clone(app.Commands), func(c *kingpin.CmdModel) bool { return d.groups[c.Name] != g })))
	}
	p.entries("Flags of every command", flagEntries(app.Flags))
	printExamples(p, "status\nregister 0 --pool production --tags ml\ndiagnose nvidia-smi.txt dmesg.txt\nstatus --help")
}

func printHelp(p *printer, cmd *kingpin.CmdModel) {
	p.line(plain, "%s", cmd.Help)
	usage := "gputl " + cmd.FullCommand
	if len(cmd.Commands) > 0 {
		usage += " COMMAND"
	}
	var arguments [][2]string
	for _, arg := range cmd.Args {
		name := strings.ToUpper(arg.Name)
		arguments = append(arguments, [2]string{name, arg.Help})
		if many, ok := arg.Value.(interface{ IsCumulative() bool }); ok && many.IsCumulative() {
			name += "..."
		}
		if !arg.Required {
			name = "[" + name + "]"
		}
		usage += " " + name
	}
	p.entries("Usage", [][2]string{{usage + " [FLAGS]", ""}})
	p.entries("Commands", commandEntries(cmd.Commands))
	p.entries("Arguments", arguments)
	p.entries("Flags", flagEntries(cmd.Flags))
	printExamples(p, cmd.HelpLong)
	p.blank()
	p.line(dim, "gputl --help has the flags of every command, such as -o json and --server.")
}

func printExamples(p *printer, lines string) {
	var examples [][2]string
	for line := range strings.SplitSeq(lines, "\n") {
		examples = append(examples, [2]string{"gputl " + line, ""})
	}
	p.entries("Examples", examples)
}

func commandEntries(commands []*kingpin.CmdModel) (entries [][2]string) {
	for _, c := range commands {
		first, _, _ := strings.Cut(c.Help, ". ")
		entries = append(entries, [2]string{c.Name, strings.TrimSuffix(first, ".")})
	}
	return entries
}

func flagEntries(flags []*kingpin.FlagModel) (entries [][2]string) {
	for _, f := range flags {
		name, help := "--"+f.Name, f.Help
		if f.Short != 0 {
			name = fmt.Sprintf("-%c, %s", f.Short, name)
		}
		if !f.IsBoolFlag() {
			name += "=" + strings.Trim(f.FormatPlaceHolder(), `"`)
		}
		if f.Required {
			help += " Required."
		}
		if f.Envar != "" {
			help += " ($" + f.Envar + ")"
		}
		if !f.Hidden {
			entries = append(entries, [2]string{name, help})
		}
	}
	return entries
}

// entries prints terms with their meanings under a heading, or nothing if there are none.
func (p *printer) entries(heading string, entries [][2]string) {
	widest := len("health-checks")
	for _, e := range entries {
		widest = max(widest, len(e[0]))
	}
	for i, e := range entries {
		if i == 0 {
			p.blank()
			p.line(bold, "%s:", heading)
		}
		if e[1] == "" {
			p.write("  " + e[0] + "\n")
		} else {
			p.wrap(fmt.Sprintf("  %-*s", widest+2, e[0]), cell{text: e[1]})
		}
	}
}

var misspelt = regexp.MustCompile(`^expected (?:sub)?command but got "(.*)"|^unknown long flag '(.*)'`)

// usageError adds what may have been meant, and where to read more.
func (d declarer) usageError(args []string, err error) error {
	app := d.Model()
	name, commands, flags := "gputl", app.Commands, app.Flags
	for _, arg := range args {
		if i := slices.IndexFunc(commands, func(c *kingpin.CmdModel) bool { return c.Name == arg }); i >= 0 {
			name, flags, commands = name+" "+arg, slices.Concat(flags, commands[i].Flags), commands[i].Commands
		}
	}
	if m := misspelt.FindStringSubmatch(err.Error()); m != nil {
		var choices []string
		for _, c := range commands {
			choices = append(choices, c.Name)
		}
		for _, f := range flags {
			choices = append(choices, "--"+f.Name)
		}
		if meant := suggest.Nearest(m[1]+m[2], choices); meant != "" {
			return fmt.Errorf("%w; did you mean %s? Or try %s --help", err, meant, name)
		}
	}
	return fmt.Errorf("%w; try %s --help", err, name)
}
