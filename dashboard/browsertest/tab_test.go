package browsertest

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/otelsearch/otelsearch/dashboard"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/stats"
)

var screenshots = flag.String("screenshots", "", "save screenshots in this `directory`")

// layout has a time zone in which the tests start in the daytime, so that no day
// ends and no quota renews under them.
var layout = func() store.Layout {
	zone, err := time.LoadLocation([]string{"Asia/Tokyo", "UTC", "America/Los_Angeles"}[time.Now().UTC().Hour()/8])
	if err != nil {
		panic(err)
	}
	l := store.DefaultLayout()
	l.Location = zone
	return l
}()

func now() time.Time { return time.Now().In(layout.Location) }

// A tab is a browser's tab, beside a dashboard that is mounted at /ops/stats/.
type tab struct {
	t      *testing.T
	ctx    context.Context
	valkey *valkeytest.Server
	server *httptest.Server
}

// newTab stores days, and opens a browser.
func newTab(t *testing.T, days []stats.Day, opts ...stats.Option) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(valkeytest.Program(t, "chromium")), chromedp.StartTimeout(time.Minute), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	b := &tab{t: t, valkey: valkeytest.Start(t)}
	b.store(days)
	reader, err := stats.NewReader(append([]stats.Option{stats.WithURL(b.valkey.Addr), stats.WithLocation(layout.Location)}, opts...)...)
	b.check(err)
	t.Cleanup(reader.Close)
	mux := http.NewServeMux()
	board := dashboard.New(reader, dashboard.WithLabel("simulated history"), dashboard.WithHome("Shop", "/"))
	mux.Handle("/ops/stats/", board)
	mux.Handle("/metrics", board.MetricsHandler())
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<html><link rel="icon" href="data:,"><h1>Shop</h1>`)
	})
	b.server = httptest.NewServer(mux)
	t.Cleanup(b.server.Close)

	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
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
	b.check(seed.Write(b.t.Context(), valkeytest.Client(b.t, b.valkey.Addr), layout, days))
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
	if !eventually(func() bool { return eval[bool](b, expression) }) {
		b.t.Fatalf("timed out waiting until %s", expression)
	}
}

// text returns the visible text of all that selector matches, on one line.
func (b *tab) text(selector string) string {
	b.t.Helper()
	all := eval[string](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.innerText ?? e.textContent).join(" ")`, selector))
	return strings.Join(strings.Fields(all), " ")
}

// shows waits until the selector's text matches a regular expression, and returns the text.
func (b *tab) shows(selector, pattern string) (text string) {
	b.t.Helper()
	if !eventually(func() bool { text = b.text(selector); return regexp.MustCompile(pattern).MatchString(text) }) {
		b.t.Fatalf("%s shows %q, want %q", selector, text, pattern)
	}
	return text
}

// eventually reports whether ok comes true. It is patient, since a recovery can show
// as late as the next minute, and it polls gently, since each poll wakes a browser.
func eventually(ok func() bool) bool {
	for deadline := time.Now().Add(150 * time.Second); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if ok() {
			return true
		}
	}
	return false
}

// has checks the selector's text as it is now. It must match want, and none of unwanted.
func (b *tab) has(selector, want string, unwanted ...string) {
	b.t.Helper()
	b.match(selector, b.text(selector), want, unwanted...)
}

func (b *tab) match(what, text, want string, unwanted ...string) {
	b.t.Helper()
	if !regexp.MustCompile(want).MatchString(text) {
		b.t.Errorf("%s is %q, want %q", what, text, want)
	}
	for _, pattern := range unwanted {
		if regexp.MustCompile(pattern).MatchString(text) {
			b.t.Errorf("%s is %q, want no %q", what, text, pattern)
		}
	}
}

// keyed selects an engine's row, a chart or a panel.
func keyed(key string) string { return fmt.Sprintf("[data-key=%q]", key) }

// metrics returns what Prometheus would scrape.
func (b *tab) metrics() string {
	b.t.Helper()
	w := httptest.NewRecorder()
	b.server.Config.Handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

// screen sets the window's width and the color scheme.
func (b *tab) screen(width int64, scheme string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, 600))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	b.check(err)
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

// screenshots saves the page wide and narrow, in both schemes, if -screenshots is set.
func (b *tab) screenshots(name string) {
	if *screenshots == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		for _, width := range []int64{320, 1100} {
			b.screen(width, scheme)
			png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			b.check(err)
			b.check(os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%s-%d.png", name, scheme, width)), png, 0o644))
		}
	}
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
