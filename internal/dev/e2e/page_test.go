package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

type browser struct {
	*testing.T
	ctx context.Context

	mu       sync.Mutex
	requests []string
	problems []string
}

func newBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(installed(t, "chromium")),
		chromedp.WSURLReadTimeout(time.Minute),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stopTab := chromedp.NewContext(ctx)
	t.Cleanup(func() {
		stopTab()
		stopBrowser()
	})
	b := &browser{T: t, ctx: ctx}
	Check(chromedp.Listen(ctx, func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			b.requests = append(b.requests, e.Request.URL)
		case *cdplog.EventEntryAdded:
			b.problems = append(b.problems, e.Entry.Text)
		}
	}))
	return b
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	Check(chromedp.Do(b.ctx, actions...))
}

func (b *browser) eval(expression string) string {
	return Must(chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")")))
}

func (b *browser) text(selector string) string {
	return b.eval(fmt.Sprintf("document.querySelector(%q)?.textContent", selector))
}

func (b *browser) wantText(selector, part string) {
	b.Helper()
	if text := b.text(selector); !strings.Contains(text, part) {
		b.Errorf("%s has %q, want %q in it", selector, text, part)
	}
}

func TestStatusPage(t *testing.T) {
	state := ShortTempDir(t)
	d := StartDaemon(t, DaemonCommand(t, binary("gputld"), "--source=sim", "--sim.gpus=H100+busy:2,A100+mig",
		"--state.dir="+state, "--policy.dir=../../../examples/policies"))
	name := `</bdi><img src=x onerror="document.title='x'"> 図  👩‍🔬 שלום {{.}} ` + strings.Repeat("w", 150)
	gputl(t, state, "register", "0", "--name", name, "--pool", "production", "--tags", "<b>")
	toDaemon := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: d.Web})
	proxy := httptest.NewServer(http.StripPrefix("/nodes/n1", toDaemon))
	defer proxy.Close()
	address := proxy.URL + "/nodes/n1"

	b := newBrowser(t)
	b.do(chromedp.EmulateViewport(360, 740), chromedp.Navigate(address))
	b.wantText("#verdict", "Node is healthy")
	b.wantText("h1", "Simulated")
	b.wantText("#pools", "production")
	b.wantText("#gpus .power", "/700 W")
	Equal(t, "name", b.text(".name"), name)
	Equal(t, "cards", b.eval(`document.querySelectorAll("#gpus article").length`), "3")
	Equal(t, "elements from a name or a tag", b.eval(`document.querySelectorAll("img, .tag b").length`), "0")
	Equal(t, "link", b.eval(`document.querySelector("footer a").href`), address+"/metrics")

	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
		Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}))
		backgrounds[b.eval("getComputedStyle(document.body).backgroundColor")] = true
	}
	Equal(t, "backgrounds", len(backgrounds), 2)

	gputl(t, state, "sim", "fault", "1", "xid:48")
	Eventually(t, "the page has refreshed itself", func() bool {
		return strings.Contains(b.text("#verdict"), "Node is unhealthy")
	})
	b.wantText("#gpus h3", "GPU 1")
	b.wantText("#findings", "Stop what runs on the GPU, and reset it")
	b.wantText("#events", "Xid 48")
	Eventually(t, "a chart has a line", func() bool {
		return b.eval(`document.querySelector("path.heat").getTotalLength() > 0`) == "true"
	})
	Equal(t, "it fits a phone", b.eval("document.documentElement.scrollWidth <= 360"), "true")

	b.mu.Lock()
	AtLeast(t, "requests", len(b.requests), 2)
	for _, request := range b.requests {
		Includes(t, "what the page may request", []string{address, "data:,"}, request)
	}
	Equal(t, "complaints of the browser", fmt.Sprint(b.problems), "[]")
	b.mu.Unlock()

	d.Stop(t)
	Eventually(t, "the page says that it is old", func() bool {
		return b.eval(`document.getElementById("stale").hidden`) == "false"
	})
}
