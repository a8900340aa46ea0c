package policy

import (
	"log/slog"
	"time"
)

// A host gives a [program] its files, and is told what the program is doing.
type host interface {
	// readFile returns the text of a file of the policy folder.
	readFile(name string) (string, error)
	// confine fails unless a name that load was given leads to a file inside the policy folder.
	confine(name string) error
	print(at, text string)

	// beginStatement and beginRule say what is about to run, so that the host can name it if it never returns.
	beginStatement(at string)
	beginRule(id ruleID)

	// stopTimeout is how long a cancelled call gets to end.
	stopTimeout() time.Duration
	// abandon is called when Starlark is running that cannot be stopped. In a child process it does not return.
	abandon()
}

// A localHost serves a program in this process. It can stop nothing, so it has no use for what the program is doing.
type localHost struct {
	folder *folder
	log    *slog.Logger
}

func (h localHost) readFile(name string) (string, error) { return h.folder.read(name) }
func (h localHost) confine(name string) error            { return h.folder.confine(name) }
func (h localHost) print(at, text string) {
	h.log.Debug("printed by the policy", "at", at, "text", text)
}

func (localHost) beginStatement(string)      {}
func (localHost) beginRule(ruleID)           {}
func (localHost) stopTimeout() time.Duration { return grace }
func (localHost) abandon()                   {}
