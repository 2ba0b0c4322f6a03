package browsertest

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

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
	valkey *valkeytest.Server
	server *httptest.Server
}

func newTab(t *testing.T, days []stats.Day) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(valkeytest.Program(t, "chromium")), chromedp.StartTimeout(time.Minute), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	b := &tab{t: t, valkey: valkeytest.Start(t)}
	b.store(days)
	reader, err := stats.NewReader(stats.WithURL(b.valkey.Addr))
	b.check(err)
	t.Cleanup(reader.Close)
	mux := http.NewServeMux()
	mux.Handle("/ops/stats/", dashboard.New(reader, dashboard.WithLabel("simulated history"), dashboard.WithHome("Shop", "/")))
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html><h1>Shop</h1>") })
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
	b.check(seed.Write(b.t.Context(), valkeytest.Client(b.t, b.valkey.Addr), store.DefaultLayout(), days))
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

// awaitRefresh returns once the page shows a later read than now.
func (b *tab) awaitRefresh() {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.querySelector("time").dateTime != %q`, eval[string](b, `document.querySelector("time").dateTime`)))
}

func (b *tab) screenshot(name string) {
	if *screenshots == "" {
		return
	}
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	b.check(err)
	b.check(os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
}

type box struct{ X, Y, Width, Height float64 }

func (b *tab) box(selector string) box {
	b.t.Helper()
	return eval[box](b, fmt.Sprintf("document.querySelector(%q).getBoundingClientRect().toJSON()", selector))
}

// noticeSays is true while a notice with the text is on the screen.
func noticeSays(text string) string {
	return fmt.Sprintf(`document.elementFromPoint(innerWidth / 2, innerHeight - 5).closest(".notice")?.textContent.includes(%q) === true`, text)
}

// renamed returns the days of one engine, under another name.
func renamed(days []stats.Day, from, to string) (picked []stats.Day) {
	for _, day := range days {
		if day.Engine == from {
			day.Engine = to
			picked = append(picked, day)
		}
	}
	return picked
}
