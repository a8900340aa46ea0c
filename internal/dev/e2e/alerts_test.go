package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v2"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

// shipped returns a file of the repository.
func shipped(path string) string { return string(Must(os.ReadFile(filepath.Join("../../..", path)))) }

func TestAlertRules(t *testing.T) {
	run(t, exec.Command(installed(t, "promtool"), append([]string{"test", "rules"}, Must(filepath.Glob("../../../alerts/tests/*.yml"))...)...))

	for _, path := range Must(filepath.Glob("../../../alerts/*.yml")) {
		var file struct {
			Groups []struct {
				Rules []struct {
					Alert       string
					Annotations map[string]string
				}
			}
		}
		Check(yaml.Unmarshal(Must(os.ReadFile(path)), &file))
		tests := shipped("alerts/tests/" + filepath.Base(path))
		for _, rule := range file.Groups[0].Rules {
			if name := rule.Alert; name != "" {
				has(t, rule.Annotations["runbook_url"], "/docs/runbooks.md#"+strings.ToLower(name))
				Equal(t, name+" has a runbook", strings.Contains(shipped("docs/runbooks.md"), "\n## "+name+"\n"), true)
				Equal(t, name+" is tested firing", strings.Contains(tests, "- alertname: "+name+"\n"), true)
				Equal(t, name+" is tested quiet", strings.Contains(tests, "{alertname: "+name+","), true)
			}
		}
	}

	application := regexp.MustCompile("^(" + regexp.MustCompile(`xid=~"(.*)"`).FindStringSubmatch(shipped("alerts/usage.yml"))[1] + ")$")
	catalogue := shipped("docs/xids.md")
	for code := range 200 {
		Equal(t, fmt.Sprint("the alert counts Xid ", code), application.MatchString(fmt.Sprint(code)), strings.Contains(catalogue, fmt.Sprintf("| healthy | restart_app | Xid %d:", code)))
	}
}

// A pager is a webhook that keeps a line for each notification.
type pager struct {
	mu    sync.Mutex
	pages []string
}

func (p *pager) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	var body struct {
		Status string
		Alerts []struct{ Annotations map[string]string }
	}
	Check(json.NewDecoder(r.Body).Decode(&body))
	page := r.URL.Path + " " + body.Status
	for _, alert := range body.Alerts {
		page += " " + alert.Annotations["summary"]
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pages = append(p.pages, page)
}

func (p *pager) await(t *testing.T, n int) (pages []string) {
	t.Helper()
	Eventually(t, fmt.Sprint(n, " pages have come"), func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		pages = slices.Clone(p.pages)
		return len(pages) >= n
	})
	return pages
}

func TestOneFaultIsOnePage(t *testing.T) {
	t.Parallel()
	var pager pager
	webhook := httptest.NewServer(&pager)
	t.Cleanup(webhook.Close)
	dir, alertmanager := t.TempDir(), freeAddress()
	config := strings.NewReplacer("http://127.0.0.1:5001", webhook.URL, "group_wait: 30s", "group_wait: 3s", "group_interval: 5m", "group_interval: 1s").Replace(shipped("examples/alertmanager.yml"))
	Start(t, exec.Command(installed(t, "prometheus-alertmanager"), "--config.file="+WriteFile(dir, "config.yml", config),
		"--storage.path="+dir, "--web.listen-address="+alertmanager, "--cluster.listen-address="))

	lib, state, web := nvml.New(t), ShortTempDir(t), freeAddress()
	lib.All().Set("pcie.generation", 5)
	start := func() *Daemon {
		return StartDaemon(t, DaemonCommand(t, binary("gputld"), "--nvml.library="+lib.Path, "--state.dir="+state, "--web.listen-address="+web))
	}
	d := start()
	p := startConfigured(t, shippedRules()+fmt.Sprintf(`global: {scrape_interval: 1s, evaluation_interval: 1s}
alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}
scrape_configs: [{job_name: gpus, static_configs: [{targets: [%q], labels: {instance: n1}}]}]`, alertmanager, web), "--rules.alert.resend-delay=1s")
	p.await(t, "sum(instance:gpu_exporter:known)", 0)
	Equal(t, "alerts of a sound node", len(p.vector(t, "ALERTS")), 0)

	lib.RaiseXid(3, 79)
	const summary = "GPU 3 of n1 is unhealthy: xid_79. Action: reboot_node."
	Equal(t, "page", pager.await(t, 1)[0], "/pager firing "+summary)
	p.await(t, `count(ALERTS{alertname="GPUNodeUnhealthy"})`, 1)

	// A restart neither resolves it nor pages again.
	d.Stop(t)
	p.await(t, `count(count_over_time((up == 0)[10s:1s]) >= 4)`, 1)
	start()
	p.await(t, "up", 1)
	Equal(t, "pages after a restart", len(pager.await(t, 1)), 1)

	gputl(t, state, "clear", "3")
	pages := pager.await(t, 2)
	Equal(t, "pages", len(pages), 2)
	has(t, pages[1], "/pager resolved")
	has(t, pages[1], summary)
}
