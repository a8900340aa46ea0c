// Package logging makes the logger of a binary.
package logging

import (
	"log/slog"
	"os"

	"github.com/alecthomas/kingpin/v2"
	"github.com/go-kit/log"
	slogkit "github.com/tjhop/slog-gokit"
)

// Flags are --log.level and --log.format.
type Flags struct{ Level, Format string }

// Declare adds the flags to an application.
func (f *Flags) Declare(app *kingpin.Application) {
	app.Flag("log.level", "Least severe messages to log: debug, info, warn or error.").
		Default("info").EnumVar(&f.Level, "debug", "info", "warn", "error")
	app.Flag("log.format", "Format of the log: logfmt or json.").
		Default("logfmt").EnumVar(&f.Format, "logfmt", "json")
}

// New returns a logger that writes to standard error.
func (f *Flags) New() *slog.Logger {
	newLogger := log.NewLogfmtLogger
	if f.Format == "json" {
		newLogger = log.NewJSONLogger
	}
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.Level)) // The flag admits only valid levels.
	output := newLogger(log.NewSyncWriter(os.Stderr))
	return slog.New(slogkit.NewGoKitHandler(output, level))
}
