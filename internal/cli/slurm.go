package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/kernlog"
	"github.com/gputl/gputl/internal/base/statedir"
	"github.com/gputl/gputl/internal/render/text"
	"github.com/gputl/gputl/internal/slurm"
)

func declareSlurm(d declarer) {
	parent := d.command(cluster, "slurm", "Hooks for slurmd. They trust only gputld's socket.", "slurm healthcheck --dry-run")

	cmd := subcommand(parent, "healthcheck", "For HealthCheckProgram: drain an unhealthy node, and resume it once it is mended. It leaves anyone else's drain alone.",
		"slurm healthcheck --dry-run", "slurm healthcheck --max-drained 5%")
	checking := declareHooks(cmd, true)
	d.does(cmd, func(e *env) error {
		h, err := checking(e)
		if err != nil {
			return exit{2, err}
		}
		outcome, err := h.Healthcheck(e.ctx)
		if err != nil {
			return fmt.Errorf("the node is left as it is: %w", err)
		}
		return e.reportOutcome(outcome)
	})

	// Slurm drains a node whose prolog or epilog fails, so no trouble of their own makes these do so.
	cmd = subcommand(parent, "prolog", "For Prolog: record the job's GPUs. If one is unhealthy, drain the node and exit 1.", "slurm prolog")
	starting := declareHooks(cmd, true)
	d.does(cmd, func(e *env) error {
		h, err := starting(e)
		if err != nil {
			return exit{0, err}
		}
		outcome, refuse, err := h.Prolog(e.ctx)
		if err == nil {
			err = e.reportOutcome(outcome)
		}
		if refuse {
			return exit{1, errors.Join(fmt.Errorf("the job must not start here. %s", outcome.Message), err)}
		}
		return exit{0, err}
	})

	cmd = subcommand(parent, "epilog", "For Epilog: remove the job's record, and print what it did with its GPUs.", "slurm epilog", "slurm epilog -o json")
	ending := declareHooks(cmd, false)
	d.does(cmd, func(e *env) error {
		h, err := ending(e)
		if err != nil {
			return exit{0, err}
		}
		summary, err := h.Epilog(e.ctx)
		if summary != nil {
			err = e.report(summary, func(p *printer) { printUsage(p, summary) })
		}
		return exit{0, err}
	})
}

// declareHooks adds the flags of a hook, and returns what makes the hooks from them.
func declareHooks(cmd *kingpin.CmdClause, drains bool) func(*env) (*slurm.Hooks, error) {
	h := &slurm.Hooks{Getenv: os.Getenv, Procfs: "/proc", BootID: kernlog.BootID("/proc"), Warn: func(err error) { warn(err.Error()) }}
	bin, limit, grace, order := "", "0", "0", slurm.OrderAuto
	state := cmd.Flag("state.dir", "gputld's state folder, if it is not the usual one.").Envar("GPUTLD_STATE_DIR").PlaceHolder("DIR").String()
	cmd.Flag("dry-run", "Say what would be done, and change nothing.").BoolVar(&h.DryRun)
	if drains {
		cmd.Flag("node", "Slurm's name for this node. By default it is the short host name.").Envar("SLURMD_NODENAME").PlaceHolder("NAME").StringVar(&h.Node)
		cmd.Flag("max-drained", "Our drains stop at this share of the nodes with GPUs, or at this number. A lost GPU drains all the same.").
			Envar("GPUTL_SLURM_MAX_DRAINED").Default("10%").StringVar(&limit)
		cmd.Flag("driver-grace", "How long the driver may be broken before that drains the node.").Envar("GPUTL_SLURM_DRIVER_GRACE").Default("10m").StringVar(&grace)
		cmd.Flag("gpu-order", "How Slurm numbers GPUs: file (0 is /dev/nvidia0), pci (as AutoDetect=nvml does), minor numbers such as 2,3, or auto, which reads gres.conf.").
			Envar("GPUTL_SLURM_GPU_ORDER").Default(slurm.OrderAuto).StringVar(&order)
		cmd.Flag("slurm-bin", "Folder of sinfo, scontrol and squeue.").Envar("GPUTL_SLURM_BIN").PlaceHolder("DIR").StringVar(&bin)
	}
	return func(e *env) (_ *slurm.Hooks, err error) {
		socket := strings.TrimPrefix(e.server, "unix://")
		if socket != "" && !filepath.IsAbs(socket) {
			return nil, errors.New("the Slurm hooks trust only gputld's socket, since any job could take a port; give --server its path")
		}
		if h.State = statedir.Dir(*state); h.State == "" && socket != "" {
			h.State = statedir.Dir(filepath.Dir(socket))
		}
		h.State = cmp.Or(h.State, statedir.Default(), statedir.System)
		if h.Daemon, err = api.NewClient("unix://"+cmp.Or(socket, h.State.Socket()), nil); err != nil {
			return nil, err
		}
		host, _ := os.Hostname()
		host, _, _ = strings.Cut(host, ".")
		h.Node, h.Controller = cmp.Or(h.Node, host), slurm.Commands(bin)
		// A slip in the settings must not stop jobs from being recorded, or lost GPUs from draining.
		if err = applySettings(h, limit, grace, order); err != nil && !h.DryRun {
			h.Warn(fmt.Errorf("%w; until that is mended, only a lost GPU drains the node", err))
			h.Cap, err = slurm.Cap{}, nil
		}
		return h, err
	}
}

func applySettings(h *slurm.Hooks, limit, grace, order string) error {
	var errs [3]error
	h.Cap, errs[0] = slurm.ParseCap(limit)
	h.GPUOrder, errs[1] = slurm.ParseOrder(order)
	if h.DriverGrace, errs[2] = time.ParseDuration(grace); errs[2] != nil {
		h.DriverGrace, errs[2] = time.Hour, fmt.Errorf("--driver-grace is a time such as 10m, not %q", grace)
	}
	return errors.Join(errs[:]...)
}

// reportOutcome prints one line, for a log.
func (e *env) reportOutcome(o slurm.Outcome) error {
	return e.report(o, func(p *printer) {
		if o.DryRun {
			p.write("Dry run: ")
		}
		p.write(safe(o.Message) + "\n")
	})
}

func printUsage(p *printer, job *api.Job) {
	if len(job.GPUs) == 0 {
		p.line(plain, "gputld has not seen job %s on any GPU.", job.ID)
		return
	}
	p.line(bold, "GPUs of job %s, over the %s that gputld saw:", job.ID, time.Duration(job.Seconds*float64(time.Second)).Round(time.Second))
	var rows [][]cell
	for _, g := range job.GPUs {
		var xids []string
		for _, code := range slices.Sorted(maps.Keys(g.Xids)) {
			xids = append(xids, fmt.Sprintf("%d of Xid %d", g.Xids[code], code))
		}
		for _, code := range slices.Sorted(maps.Keys(g.SXids)) {
			xids = append(xids, fmt.Sprintf("%d of SXid %d", g.SXids[code], code))
		}
		rows = append(rows, cells(text.Join(".", cmp.Or(g.Index.String(), g.UUID), g.GPUInstance.String()), text.OrDash(text.Percent(g.UtilizationRatio)),
			text.OrDash(text.MiB(g.PeakMemoryBytes)), text.OrDash(text.Show("%.2f Wh", 1.0/3600, g.EnergyJoules)), cmp.Or(strings.Join(xids, ", "), "none")))
	}
	p.table([]string{"GPU", "MEAN USE", "PEAK MEMORY", "ENERGY", "XIDS"}, rows, 4)
}
