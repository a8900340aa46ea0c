package policy

import (
	"log/slog"

	"github.com/gputl/gputl/internal/base/hostname"
)

type config struct {
	log       *slog.Logger
	hostname  string
	stateFile string
	limits    limits
	// onFailure is told of each call of a rule that fails.
	onFailure func(rule string, err error)
}

// An Option configures a Policy or an Engine.
type Option func(*config)

// WithLogger logs reloads and failing rules. At the debug level it also logs what a policy prints.
func WithLogger(log *slog.Logger) Option { return func(c *config) { c.log = log } }

// WithHostname sets node.hostname. The default is $NODE_NAME, or else the machine's name.
func WithHostname(name string) Option { return func(c *config) { c.hostname = name } }

// WithStateFile has an Engine keep a copy of the last good policy. The Engine uses that copy if the folder is broken
// when it starts.
func WithStateFile(path string) Option { return func(c *config) { c.stateFile = path } }

// WithFailureFunc reports each failed call of a rule to f, and not to the log.
// An Engine ignores this option, and keeps its own record: see [Engine.Failures].
func WithFailureFunc(f func(rule string, err error)) Option {
	return func(c *config) { c.onFailure = f }
}

func newConfig(l limits, options []Option) config {
	c := config{log: slog.New(slog.DiscardHandler), hostname: hostname.Get(), limits: l}
	c.onFailure = func(rule string, err error) {
		c.log.Warn("a rule has failed", "rule", rule, "err", err)
	}
	for _, option := range options {
		option(&c)
	}
	return c
}
