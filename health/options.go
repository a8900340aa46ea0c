package health

import (
	"fmt"
	"log/slog"
	"regexp"
	"slices"
)

type config struct {
	added     []Check
	settings  settings
	log       *slog.Logger
	stateFile string
	procfs    string
}

// An Option configures a Monitor or a Review.
type Option func(*config)

// WithCheck adds a check. Its findings count like those of the built-in ones.
func WithCheck(c Check) Option { return func(cfg *config) { cfg.added = append(cfg.added, c) } }

// WithSetting changes a threshold of a built-in check. [Monitor.Checks] lists them.
func WithSetting(check, name string, value float64) Option {
	return func(c *config) { c.settings[settingKey{check, name}] = value }
}

// WithStateFile keeps findings, known GPUs and events in a file, so that they
// outlast the process. Each kind of Source needs a file of its own. Trouble
// with it shows in a metric and stops nothing.
func WithStateFile(path string) Option { return func(c *config) { c.stateFile = path } }

// WithProcfs sets where /proc is mounted. It tells when the machine has been rebooted.
func WithProcfs(path string) Option { return func(c *config) { c.procfs = path } }

// WithLogger logs each finding's beginning and end. By default nothing is logged.
func WithLogger(log *slog.Logger) Option { return func(c *config) { c.log = log } }

var checkName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,62}$`)

func newConfig(options []Option) (config, error) {
	c := config{settings: settings{}, log: slog.New(slog.DiscardHandler), procfs: "/proc"}
	for _, option := range options {
		option(&c)
	}
	var names []string
	for _, info := range c.describe() {
		if !checkName.MatchString(info.Name) || slices.Contains(names, info.Name) {
			return c, fmt.Errorf("a check cannot be called %q: its name must be its own, and of a-z, 0-9 and _", info.Name)
		}
		names = append(names, info.Name)
	}
	return c, c.settings.validate()
}

func (c *config) describe() (infos []CheckInfo) {
	for _, b := range builtIn() {
		info := CheckInfo{Name: b.name, Description: b.about}
		for _, s := range b.settings {
			info.Settings = append(info.Settings, Setting{s.Name, c.settings.of(b.name, s), s.Reason})
		}
		infos = append(infos, info)
	}
	for _, added := range c.added {
		infos = append(infos, CheckInfo{Name: added.Name()})
	}
	return infos
}
