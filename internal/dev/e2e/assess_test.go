package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	. "github.com/gputl/gputl/internal/dev/testkit"
	"github.com/gputl/gputl/internal/fleet/assess"
)

func assessment(t *testing.T, p prometheus, args ...string) (r assess.Report) {
	Check(json.Unmarshal([]byte(p.gputl(t, append([]string{"assess", "-o", "json"}, args...)...)), &r))
	return r
}

const (
	scrapeEvery = time.Minute
	hostileTeam = `=1+1 <b>"x"`
)

// A card is one GPU of the scenario. It goes from one use to the next at random.
type card struct {
	node, model, uuid string
	use               string
	teams             []string
	until             time.Duration
	job               int
	joules            float64
}

func (c *card) advance(random *rand.Rand, elapsed time.Duration) {
	if elapsed < c.until {
		return
	}
	c.job, c.until = c.job+1, elapsed+time.Duration(20+random.IntN(200))*time.Minute
	c.use = []string{"used", "used", "used", "idle", "idle", "free", "faulted"}[random.IntN(7)]
	if c.teams = []string{[]string{"vision", "speech", hostileTeam}[random.IntN(3)]}; c.model == "T4" {
		c.teams = append(c.teams, "web")
	}
}

func (c *card) held() bool { return c.use == "used" || c.use == "idle" }

func (c *card) watts() float64 {
	if c.use == "used" {
		return 600
	}
	return 80
}

func flag(on bool) float64 { return map[bool]float64{true: 1}[on] }

func (c *card) export(now map[string]float64, target string) {
	set := func(name, labels string, v float64) {
		now[name+target+"|gpu="+c.uuid[len(c.uuid)-1:]+"|uuid="+c.uuid+labels] = v
	}
	set("gpu_info", "|model=NVIDIA "+c.model, 1)
	set("gpu_up", "", 1)
	set("gpu_health_state", "|state=unhealthy", flag(c.use == "faulted"))
	set("gpu_allocated", "", flag(c.held()))
	set("gpu_power_watts", "", c.watts())
	set("gpu_energy_joules_total", "", c.joules)
	slice := ""
	if c.model == "A100" { // Only the larger of its two slices is ever held.
		slice = "|gpu_instance=1"
		set("gpu_mig_memory_total_bytes", slice, 60e9)
		set("gpu_mig_memory_total_bytes", "|gpu_instance=2", 20e9)
		set("gpu_mig_allocated", slice, flag(c.held()))
		set("gpu_mig_allocated", "|gpu_instance=2", 0)
	} else {
		set("gpu_utilization_ratio", "", 0.01+0.8*flag(c.use == "used"))
	}
	for i := 0; c.held() && i < len(c.teams); i++ {
		set("gpu_workload_info", fmt.Sprint(slice, "|kind=pod|workload_namespace=", c.teams[i], "|workload_pod=p", c.job), 1)
	}
}

// account adds one interval to the truth, which is in hours by part, and by team and part.
func (c *card) account(truth map[string]float64, seen bool) {
	hours, part := scrapeEvery.Hours(), c.use
	truth["owned"] += hours
	truth["owned "+c.model] += hours
	truth["kWh"] += c.watts() * hours / 1e3
	if !seen {
		truth["unobserved"] += hours
		return
	}
	if c.model == "A100" && c.held() {
		truth["free"] += hours / 4
		hours, part = hours*3/4, "unobserved"
	}
	truth[part] += hours
	for i := 0; c.held() && i < len(c.teams); i++ {
		truth[c.teams[i]+" "+part] += hours / float64(len(c.teams))
	}
}

// liveThrough has three days go by, with all that gets in the way of counting.
func liveThrough(p *past, start time.Time, length time.Duration) map[string]float64 {
	var cards []*card
	for i, model := range []string{"H100", "H100", "A100", "T4", "H100"} {
		for k := range 3 {
			cards = append(cards, &card{node: fmt.Sprint("n", i), model: model, uuid: fmt.Sprintf("GPU-%d-%d", i, k), joules: 1e9})
		}
	}
	truth, random := map[string]float64{}, rand.New(rand.NewPCG(1, 2))
	for elapsed := -time.Hour; elapsed < length; elapsed += scrapeEvery {
		between := func(from, to float64) bool { return elapsed.Hours() >= from && elapsed.Hours() < to }
		prometheusDown := between(10, 13)
		for _, c := range cards {
			if c.node == "n3" && elapsed < 7*time.Hour || c.node == "n4" && elapsed > 50*time.Hour { // It is bought, or sold.
				continue
			}
			c.advance(random, elapsed+time.Hour)
			if c.joules += c.watts() * scrapeEvery.Seconds(); c.node == "n0" && elapsed == 30*time.Hour { // A reboot.
				c.joules = 0
			}
			down := c.node == "n1" && (between(20, 25) || between(68, 99)) || c.node == "n0" && between(30, 30.1)
			targets := []string{"|job=gputl|instance=" + c.node}
			switch {
			case c.node == "n0": // It is scraped twice.
				targets = append(targets, "|job=again|instance="+c.node)
			case c.node == "n3" && elapsed > 40*time.Hour: // Its exporter has a new address.
				targets[0] += "b"
			}
			for _, target := range targets {
				if p.now["up"+target] = flag(!down); !down {
					c.export(p.now, target)
				}
			}
			if elapsed >= 0 {
				c.account(truth, !down && !prometheusDown)
			}
			if c.node == "n1" && between(68, 99) { // No counter has told of this yet.
				truth["kWh"] -= c.watts() * scrapeEvery.Hours() / 1e3
			}
		}
		if prometheusDown {
			clear(p.now)
		} else {
			p.scraped(start.Add(elapsed))
		}
	}
	p.flush()
	return truth
}

func TestAssessAgainstTheTruth(t *testing.T) {
	p := startConfigured(t, "", "--web.enable-remote-write-receiver", "--storage.tsdb.min-block-duration=7d", "--storage.tsdb.max-block-duration=7d")
	end := time.Date(2026, 7, 4, 0, 0, 0, 0, time.UTC)
	truth := liveThrough(&past{t: t, url: p.url, now: map[string]float64{}}, end.Add(-72*time.Hour), 72*time.Hour)
	args := []string{"--range=3d", "--end=" + end.Format(time.RFC3339), "--price=H100=2.50", "--price=1"}
	r := assessment(t, p, args...)

	compare := func(name string, got float64) {
		t.Helper()
		t.Logf("%s: %.2f, truth %.2f", name, got, truth[name])
		near(t, name, got, truth[name], 0.01)
	}
	Equal(t, "GPUs", r.Total.GPUs, 15)
	compare("owned", r.Total.Owned)
	compare("kWh", r.Total.EnergyKWh.Or(0))
	for i, hours := range r.Total.Parts() {
		compare(assess.PartNames[i], hours)
	}
	near(t, "cost", r.Total.Cost.Or(0), truth["owned"]+1.5*truth["owned H100"], 0.01)
	for _, m := range r.Models {
		compare("owned "+strings.TrimPrefix(m.Name, "NVIDIA "), m.Owned)
		Equal(t, m.Name+" has idle hours", m.Idle > 0, m.Name != "NVIDIA A100")
	}
	Equal(t, "owners", len(r.Owners), 4)
	for _, o := range r.Owners {
		compare(o.Name+" used", o.Used)
		compare(o.Name+" idle", o.Idle)
		compare(o.Name+" unobserved", o.Unobserved)
	}

	// The metrics begin an hour before the three days. There are 12 GPUs then.
	young := assessment(t, p, "--range=300d", "--end="+end.Add(-72*time.Hour).Format(time.RFC3339))
	near(t, "owned in the first hour", young.Total.Owned, 12, 0.01)
	has(t, fmt.Sprint(young.Notes), "only the last 1h")

	args = append(args, "--step=1h")
	table, page := p.gputl(t, append([]string{"assess"}, args...)...), p.gputl(t, append([]string{"assess", "-o", "html"}, args...)...)
	has(t, table, "GPU-hours on 15 GPUs")
	has(t, page, "=1&#43;1 &lt;b&gt;")
	has(t, fmt.Sprint(Must(csv.NewReader(strings.NewReader(p.gputl(t, append([]string{"assess", "-o", "csv"}, args...)...))).ReadAll())), "'"+hostileTeam)
}
