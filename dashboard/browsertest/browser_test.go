package browsertest

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/valkey-io/valkey-go"

	"github.com/otelsearch/otelsearch/dashboard"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/stats"
)

var screenshots = flag.String("screenshots", "", "save screenshots in this `directory`")

// A tab is a browser's tab, beside a dashboard that is mounted at /ops/stats/.
type tab struct {
	t      *testing.T
	ctx    context.Context
	client valkey.Client
	server *httptest.Server
}

func newTab(t *testing.T, days []stats.Day) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(valkeytest.Program(t, "chromium")), chromedp.StartTimeout(time.Minute), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	b := &tab{t: t, client: valkeytest.Client(t, miniredis.RunT(t).Addr())}
	b.store(days)
	reader, err := stats.NewReader(stats.WithClient(b.client))
	b.check(err)
	mux := http.NewServeMux()
	mux.Handle("/ops/stats/", dashboard.New(reader, dashboard.WithLabel("simulated history")))
	b.server = httptest.NewServer(mux)
	t.Cleanup(b.server.Close)

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	b.ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return b
}

func (b *tab) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) store(days []stats.Day) {
	b.check(seed.Write(b.t.Context(), b.client, store.DefaultLayout(), days))
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.check(chromedp.Do(b.ctx, steps...))
}

func (b *tab) open(query string) { b.do(chromedp.Navigate(b.server.URL + "/ops/stats/" + query)) }

// follow runs a step that loads another page.
func (b *tab) follow(step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, step)
	if b.check(err); response.Status != http.StatusOK {
		b.t.Fatalf("%s: status %d", response.URL, response.Status)
	}
}

// click finds and clicks a link in one step, so that no refresh comes between.
func (b *tab) click(selector string) {
	b.t.Helper()
	b.follow(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("document.querySelector(%q).click()", selector)))
}

func eval[T any](b *tab, expression string) T {
	b.t.Helper()
	v, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	b.check(err)
	return v
}

func (b *tab) texts(selector string) []string {
	b.t.Helper()
	return eval[[]string](b, fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent)", selector))
}

func (b *tab) until(expression string) {
	b.t.Helper()
	valkeytest.Eventually(b.t, expression, func() bool { return eval[bool](b, expression) })
}

// quiet returns a function that fails the test if the browser has logged
// anything since, as it does for a breach of the security policy.
func (b *tab) quiet() func() {
	messages := chromedp.Console(b.ctx)
	return func() {
		eval[bool](b, `console.log("end"), true`)
		for m, err := range messages {
			if b.check(err); m.Text == "end" {
				return
			}
			b.t.Errorf("console: %s", m)
		}
	}
}

func TestPagesFitEveryScreenAndScheme(t *testing.T) {
	b := newTab(t, seed.Sample(time.Now().UTC(), 90))
	defer b.quiet()()
	for _, screen := range []struct {
		name, scheme, background string
		width                    int64
	}{
		{"light", "light", "rgb(245, 246, 248)", 1100},
		{"dark", "dark", "rgb(15, 18, 24)", 1280},
		{"phone", "light", "rgb(245, 246, 248)", 360},
	} {
		b.do(chromedp.EmulateViewport(screen.width, 600))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}},
		})
		b.check(err)
		for name, query := range map[string]string{
			"overview": "", "day": "?engine=news&days=1", "week": "?engine=news", "quarter": "?engine=wiki&days=90",
			"six-fields": "?engine=legacy&days=30",
		} {
			name = screen.name + "-" + name
			b.open(query)
			if got := eval[string](b, "getComputedStyle(document.body).backgroundColor"); got != screen.background {
				t.Errorf("%s: the background is %s, want %s", name, got, screen.background)
			}
			if over := eval[int](b, "document.documentElement.scrollWidth - innerWidth"); over > 0 {
				t.Errorf("%s is %d pixels too wide", name, over)
			}
			if !eval[bool](b, `document.querySelector("path.line").getBoundingClientRect().width > 50`) {
				t.Errorf("%s: the first line is not drawn", name)
			}
			if *screenshots != "" {
				png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
				b.check(err)
				b.check(os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
			}
		}
	}
}

func TestLinksLeadToAnEngineWhoseNameStaysText(t *testing.T) {
	name := `<img src=x onerror=alert(1)> "a/../b" & ?#%20` + strings.Repeat("W", 80)
	days := seed.Sample(time.Now().UTC(), 20)
	for i := range days {
		if days[i].Engine == "news" {
			days[i].Engine = name
		}
	}
	b := newTab(t, days)
	defer b.quiet()()
	b.do(chromedp.EmulateViewport(360, 600))
	b.open("")
	for _, step := range []struct{ heading, link string }{
		{"2 engines are degraded", "article a"},
		{name, `.tabs a[href$="days=30"]`},
		{name, "a.home"},
		{"2 engines are degraded", "a.home"},
	} {
		if got := b.texts("h1"); !slices.Equal(got, []string{step.heading}) || len(b.texts("img")) > 0 {
			t.Fatalf("the heading is %q, want %q and no image", got, step.heading)
		}
		if eval[bool](b, "document.documentElement.scrollWidth > innerWidth") {
			t.Errorf("the page of %q is too wide", step.heading)
		}
		b.click(step.link)
	}
}

func TestPointingAtAChartShowsItsNumbers(t *testing.T) {
	b := newTab(t, seed.Sample(time.Now().UTC(), 20))
	b.open("?engine=web&days=30")
	valkeytest.Eventually(t, "the readout shows the first day", func() bool {
		at := eval[struct{ X, Y float64 }](b, `document.querySelector(".axes > rect").getBoundingClientRect().toJSON()`)
		b.do(chromedp.MouseClickXY(1, 1), chromedp.MouseClickXY(at.X+2, at.Y+2))
		return b.texts(".readout")[0] == b.texts(".axes title")[0]
	})
}

func TestOpenPageShowsANewFindingAndSaysWhenItIsStale(t *testing.T) {
	all := seed.Sample(time.Now().UTC(), 20)
	b := newTab(t, slices.DeleteFunc(slices.Clone(all), func(d stats.Day) bool { return d.Engine != "web" }))
	b.open("")
	b.until(`document.querySelector("h1").textContent == "No engine is degraded"`)

	var broken []stats.Day
	for _, day := range all {
		if day.Engine == "news" {
			day.Engine = "web"
			broken = append(broken, day)
		}
	}
	b.store(broken)
	b.until(`document.querySelector(".reasons")?.textContent.includes("Off-topic") === true`)
	b.until(`document.title.startsWith("1 engine is degraded") && !document.querySelector(".offline").checkVisibility()`)

	b.server.Close()
	b.until(`document.querySelector(".offline").checkVisibility()`)
}
