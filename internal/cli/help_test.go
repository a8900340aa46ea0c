package cli

import (
	"strings"
	"testing"

	"github.com/alecthomas/kingpin/v2"
	"github.com/rivo/uniseg"
)

func TestEveryCommandHasHelpThatFitsAndAnExample(t *testing.T) {
	var visit func([]*kingpin.CmdModel)
	visit = func(commands []*kingpin.CmdModel) {
		for _, cmd := range commands {
			var text strings.Builder
			printHelp(&printer{w: &text}, cmd)
			if !strings.Contains(text.String(), "Examples:\n  gputl "+cmd.FullCommand) {
				t.Errorf("%s has no example", cmd.FullCommand)
			}
			for line := range strings.Lines(text.String()) {
				if uniseg.StringWidth(line) > width {
					t.Errorf("too wide: %s", line)
				}
			}
			visit(cmd.Commands)
		}
	}
	visit(declareAll(&env{}).Model().Commands)
}
