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
func shipped(path string) string {
	return string(Must(os.ReadFile(filepath.Join("../../..", path))))
}

func TestAlertRules(t *testing.T) {
	args := append([]string{"test", "rules"}, Must(filepath.Glob("../../../alerts/tests/*.yml"))...)
	run(t, exec.Command(installed(t, "promtool"), args...))
}

func TestEachAlertHasARunbookAndTests(t *testing.T) {
	runbooks := shipped("docs/runbooks.md")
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
			name := rule.Alert
			if name == "" {
				continue
			}
			Contains(t, "runbook_url", rule.Annotations["runbook_url"], "/docs/runbooks.md#"+strings.ToLower(name))
			Contains(t, "docs/runbooks.md", runbooks, "\n## "+name+"\n")
			Contains(t, "the tests in which an alert fires", tests, "- alertname: "+name+"\n")
			Contains(t, "the tests in which an alert is quiet", tests, "{alertname: "+name+",")
		}
	}
}

func TestAlertCountsTheXidsOfApplications(t *testing.T) {
	pattern := regexp.MustCompile(`xid=~"(.*)"`).FindStringSubmatch(shipped("alerts/usage.yml"))[1]
	counts := regexp.MustCompile("^(" + pattern + ")$")
	catalogue := shipped("docs/xids.md")
	var counted, ofApplications []int
	for code := range 200 {
		if counts.MatchString(fmt.Sprint(code)) {
			counted = append(counted, code)
		}
		if strings.Contains(catalogue, fmt.Sprintf("| healthy | restart_app | Xid %d:", code)) {
			ofApplications = append(ofApplications, code)
		}
	}
	DeepEqual(t, "Xids that the alert counts", counted, ofApplications)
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

// await waits for at least n pages, and returns all that have come.
func (p *pager) await(t *testing.T, n int) []string {
	t.Helper()
	var pages []string
	Eventually(t, fmt.Sprint(n, " pages have come"), func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		pages = slices.Clone(p.pages)
		return len(pages) >= n
	})
	return pages
}

// startAlertmanager runs the example configuration with shorter waits, and returns its address.
func startAlertmanager(t *testing.T, webhookURL string) string {
	config := strings.NewReplacer(
		"http://127.0.0.1:5001", webhookURL,
		"group_wait: 30s", "group_wait: 3s",
		"group_interval: 5m", "group_interval: 1s",
	).Replace(shipped("examples/alertmanager.yml"))
	dir := t.TempDir()
	address := freeAddress()
	Start(t, exec.Command(installed(t, "prometheus-alertmanager"),
		"--config.file="+WriteFile(dir, "config.yml", config),
		"--storage.path="+dir,
		"--web.listen-address="+address,
		"--cluster.listen-address="))
	return address
}

func TestOneFaultIsOnePage(t *testing.T) {
	t.Parallel()
	var pager pager
	webhook := httptest.NewServer(&pager)
	t.Cleanup(webhook.Close)
	alertmanager := startAlertmanager(t, webhook.URL)

	lib := nvml.New(t)
	lib.All().Set("pcie.generation", 5)
	state := ShortTempDir(t)
	web := freeAddress()
	start := func() *Daemon {
		args := []string{"--nvml.library=" + lib.Path, "--state.dir=" + state, "--web.listen-address=" + web}
		return StartDaemon(t, DaemonCommand(t, binary("gputld"), args...))
	}
	d := start()
	config := shippedRules() + fmt.Sprintf(`global: {scrape_interval: 1s, evaluation_interval: 1s}
alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}
scrape_configs: [{job_name: gpus, static_configs: [{targets: [%q], labels: {instance: n1}}]}]`, alertmanager, web)
	p := startConfigured(t, config, "--rules.alert.resend-delay=1s")
	p.await(t, "sum(instance:gpu_exporter:known)", 0)
	Equal(t, "alerts of a sound node", len(p.vector(t, "ALERTS")), 0)

	lib.RaiseXid(3, 79)
	const summary = "GPU 3 of n1 is unhealthy: xid_79. Action: reboot_node."
	Equal(t, "page", pager.await(t, 1)[0], "/pager firing "+summary)
	p.await(t, `count(ALERTS{alertname="GPUNodeUnhealthy"})`, 1)

	// A restart neither resolves the alert nor pages again.
	d.Stop(t)
	p.await(t, `count(count_over_time((up == 0)[10s:1s]) >= 4)`, 1)
	start()
	p.await(t, "up", 1)
	Equal(t, "pages after a restart", len(pager.await(t, 1)), 1)

	gputl(t, state, "clear", "3")
	pages := pager.await(t, 2)
	Equal(t, "pages", len(pages), 2)
	Contains(t, "the second page", pages[1], "/pager resolved", summary)
}
