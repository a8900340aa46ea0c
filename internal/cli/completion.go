package cli

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

// All three ask gputl itself, and fall back on the names of files. None lets the shell expand what it answers.
var completionScripts = map[string]string{
	"bash": `_gputl() {
    local word
    COMPREPLY=()
    while IFS= read -r word || [[ $word ]]; do
        [[ $word == "$2"* ]] && COMPREPLY+=("$word")
    done < <("$1" --completion-bash "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
    return 0
}
complete -o default -F _gputl gputl
`,
	"zsh": `#compdef gputl
_gputl() {
    local -a found=(${(f)"$($words[1] --completion-bash "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    compadd -a found || _files
}
if [[ $funcstack[1] == _gputl ]]; then _gputl; else compdef _gputl gputl; fi
`,
	"fish": `function __gputl
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    $words[1] --completion-bash $words[2..] "$current" 2>/dev/null
end
complete -c gputl -f -a '(__gputl)'
complete -c gputl -F -n '__fish_seen_subcommand_from diagnose policy'
`,
}

func declareCompletion(d declarer) {
	cmd := d.command(other, "completion", "Print a script that completes commands, flags, GPUs and pools.",
		"completion bash > /etc/bash_completion.d/gputl", `completion zsh > "${fpath[1]}/_gputl"`, "completion fish > ~/.config/fish/completions/gputl.fish")
	shell := cmd.Arg("shell", "bash, zsh or fish.").Required().HintOptions("bash", "zsh", "fish").Enum("bash", "zsh", "fish")
	d.does(cmd, func(e *env) error {
		e.out.write(completionScripts[*shell])
		return nil
	})
}

// gpuArg adds an argument that names a GPU.
func (d declarer) gpuArg(cmd *kingpin.CmdClause, help string) *kingpin.ArgClause {
	// An empty one is a script's unset variable, and must not mean all GPUs.
	refuseEmpty := func(c *kingpin.ParseContext) error {
		for _, element := range c.Elements {
			if arg, ok := element.Clause.(*kingpin.ArgClause); ok && arg.Model().Name == "id" && *element.Value == "" {
				return errors.New("the id of a GPU cannot be empty")
			}
		}
		return nil
	}
	return cmd.Arg("id", help).Action(refuseEmpty).HintAction(d.hints(func(list api.GPUList) (ids []string) {
		for i := range list.GPUs {
			ids = append(ids, text.Name(&list.GPUs[i]))
		}
		return ids
	}))
}

func (d declarer) poolHints() kingpin.HintAction {
	return d.hints(func(list api.GPUList) []string { return list.Policy.PoolNames() })
}

// A completion is put on the command line as it is, so it must need no quotes.
var plainWord = regexp.MustCompile(`^[\w:.-]+$`)

// hints completes from what gputld says, if it says so at once.
func (d declarer) hints(from func(api.GPUList) []string) kingpin.HintAction {
	return func() (words []string) {
		ctx, cancel := context.WithTimeout(d.env.ctx, time.Second)
		defer cancel()
		c, err := d.env.client()
		if err != nil {
			return nil
		}
		list, _ := c.GPUs(ctx) // With no answer there is nothing to offer.
		for _, word := range from(list) {
			if plainWord.MatchString(word) {
				words = append(words, word)
			}
		}
		return words
	}
}
