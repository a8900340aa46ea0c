// Package policy runs a site's rules, written in Starlark: pools that GPUs are
// eligible for, checks of its own, changes to the built-in ones, and advice.
//
//	engine := policy.NewEngine("/etc/gputl/policy")
//	monitor, err := health.NewMonitor(sampler, health.WithRules(engine.HealthRules()))
//	if err != nil { ... }
//	go engine.Run(ctx, monitor)
//	prometheus.MustRegister(engine)
//
// An [Engine] follows a folder for a Monitor. [Load] reads one once, for use
// with [health.Review]. The language is described in docs/policy.md.
package policy

import (
	"cmp"
	"log/slog"
	"slices"

	"go.starlark.net/starlark"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/base/hostname"
)

// A Policy is a folder of rules, compiled. It is safe for concurrent use.
type Policy struct {
	config
	program *program
	pools   []*pool
	checks  []*siteCheck
	advice  []*rule
	// rules lacks the checks, which each user of it gets anew.
	rules health.Rules
}

type config struct {
	log       *slog.Logger
	hostname  string
	stateFile string
	limits    limits
	// failed is told of each call that fails.
	failed func(rule string, err error)
}

// An Option configures a Policy or an Engine.
type Option func(*config)

// WithLogger logs reloads and failing rules, and at the debug level what a policy prints.
func WithLogger(log *slog.Logger) Option { return func(c *config) { c.log = log } }

// WithHostname sets node.hostname. The default is $NODE_NAME, or else the machine's name.
func WithHostname(name string) Option { return func(c *config) { c.hostname = name } }

// WithStateFile has an Engine keep a copy of the last good policy, which it uses if the folder is broken when it starts.
func WithStateFile(path string) Option { return func(c *config) { c.stateFile = path } }

// WithFailureFunc has f told of each call of a rule that fails, in place of the log. An Engine keeps its own record.
func WithFailureFunc(f func(rule string, err error)) Option { return func(c *config) { c.failed = f } }

func newConfig(l limits, options []Option) config {
	c := config{log: slog.New(slog.DiscardHandler), hostname: hostname.Get(), limits: l}
	c.failed = func(rule string, err error) { c.log.Warn("a rule has failed", "rule", rule, "err", err) }
	for _, option := range options {
		option(&c)
	}
	return c
}

// Load compiles the .gsky and .star files of a folder, or one such file. An error names file, line and column.
func Load(path string, options ...Option) (*Policy, error) {
	return compile(openFolder(path), newConfig(patient, options))
}

// Contents names what a Policy holds, in the order of its files.
type Contents struct {
	Files  []string `json:"files"`
	Pools  []string `json:"pools"`
	Checks []string `json:"checks"`
	Advice []string `json:"advice"`
}

// Contents names what the policy holds.
func (p *Policy) Contents() Contents {
	c := Contents{append([]string{}, p.program.folder.Top...), []string{}, []string{}, []string{}}
	for _, pool := range p.pools {
		c.Pools = append(c.Pools, pool.name)
	}
	for _, check := range p.checks {
		c.Checks = append(c.Checks, check.name)
	}
	for _, a := range p.advice {
		c.Advice = append(c.Advice, a.name)
	}
	return c
}

// HealthRules returns what the policy changes about the verdicts, for one Monitor or Review.
func (p *Policy) HealthRules() health.Rules {
	rules, shared := p.rules, &checkRound{policy: p}
	for _, c := range p.checks {
		rules.Checks = append(rules.Checks, boundCheck{c, shared})
	}
	return rules
}

// A Decision is what a policy makes of one judgement. It is shared, so nothing in it may be changed.
type Decision struct {
	Pools []Pool
	// GPUs is by UUID.
	GPUs map[string]Outcome
}

// A Pool is a set of GPUs that are fit for one kind of work.
type Pool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// Members are the UUIDs of the eligible GPUs, best first.
	Members []string `json:"members"`
}

// An Outcome is a Decision's part about one GPU.
type Outcome struct {
	// Pools has an entry for each pool.
	Pools  []Admission `json:"pools"`
	Advice []Advice    `json:"advice"`
}

// An Admission says whether a GPU is eligible for a pool, and why.
type Admission struct {
	Pool     string `json:"pool"`
	Eligible bool   `json:"eligible"`
	// Reasons are all that refuses it or, if nothing does, all that it meets.
	Reasons []string `json:"reasons"`
}

// Advice is what one rule recommends for one GPU. Its Settings may be empty, or out of the driver's bounds.
type Advice struct {
	Rule     string       `json:"rule"`
	Message  string       `json:"message"`
	Settings gpu.Settings `json:"settings"`
}

// Decide works out pools and advice.
func (p *Policy) Decide(report *health.Report) *Decision {
	s, node := report.Snapshot, &nodeView{hostname: p.hostname, snapshot: report.Snapshot, report: report}
	d := &Decision{Pools: make([]Pool, len(p.pools)), GPUs: make(map[string]Outcome, len(s.GPUs))}
	outcomes := make([]Outcome, len(s.GPUs))
	ranked := make([][]member, len(p.pools))

	// Pools come first, so that advice that runs out of time costs no GPU its place.
	var calls []call
	for i := range s.GPUs {
		outcomes[i] = Outcome{Pools: make([]Admission, len(p.pools)), Advice: []Advice{}}
		for k, pool := range p.pools {
			calls = pool.consider(calls, node.gpu(i), &outcomes[i].Pools[k], func(r rank) { ranked[k] = append(ranked[k], member{i, r}) })
		}
	}
	for i := range s.GPUs {
		for _, a := range p.advice {
			if s.GPUs[i].Up() {
				calls = append(calls, adviceCall(a, node.gpu(i), &outcomes[i]))
			}
		}
	}
	p.runAll(calls)

	for k, pool := range p.pools {
		d.Pools[k] = Pool{pool.name, pool.description, []string{}}
		slices.SortFunc(ranked[k], func(a, b member) int { return cmp.Or(a.rank.compare(b.rank), a.place-b.place) })
		for _, m := range ranked[k] {
			d.Pools[k].Members = append(d.Pools[k].Members, s.GPUs[m.place].UUID)
		}
	}
	for i, o := range outcomes {
		place := func(a Advice) int { return slices.IndexFunc(p.advice, func(r *rule) bool { return r.name == a.Rule }) }
		slices.SortFunc(o.Advice, func(a, b Advice) int { return place(a) - place(b) })
		d.GPUs[s.GPUs[i].UUID] = o
	}
	return d
}

func adviceCall(r *rule, g *gpuView, into *Outcome) call {
	return call{r, func(t *starlark.Thread) (any, error) {
		return invoke[*recommendation](t, r.function, "recommend(...)", g, g.node)
	}, func(result any, err error) {
		if found, _ := result.(*recommendation); found != nil && err == nil {
			into.Advice = append(into.Advice, Advice{r.name, found.message, found.settings})
		}
	}}
}
