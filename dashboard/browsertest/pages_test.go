package browsertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/stats"
)

func TestPagesFitEveryScreenAndScheme(t *testing.T) {
	t.Parallel()
	days := seed.Sample(now(), 90)
	for _, day := range renamed(days, "legacy", "millions") {
		day.Totals = stats.Totals{Queries: 40_000 * day.Queries, ResultsReturned: 40_000 * day.ResultsReturned, TotalLatencyMS: 900_000 * day.TotalLatencyMS}
		days = append(days, day)
	}
	b := newTab(t, days)
	defer b.quiet()()
	for name, query := range map[string]string{
		"overview": "", "minutes": "?engine=news&minutes", "day": "?engine=news&days=1", "week": "?engine=news", "quarter": "?engine=wiki&days=90",
		"daily-totals": "?engine=legacy&days=30", "millions": "?engine=millions&days=30",
	} {
		b.open(query)
		for scheme, background := range map[string]string{"light": "rgb(245, 246, 248)", "dark": "rgb(15, 18, 24)"} {
			for _, width := range []int64{320, 1100} {
				b.screen(width, scheme)
				if got := eval[string](b, "getComputedStyle(document.body).backgroundColor"); got != background {
					t.Errorf("%s: the %s background is %s, want %s", name, scheme, got, background)
				}
				b.fits(name)
				if b.box("path.line").Width < 50 {
					t.Errorf("%s: the first line is not drawn", name)
				}
			}
		}
		b.has("body", ".", `(?i)six (fields|totals|daily)`)
		b.screenshots(name)
	}
}

// fits checks that the page needs no scrolling sideways, that the tabs are on one
// line, and that tabs and axis labels stay within their boxes.
func (b *tab) fits(name string) {
	b.t.Helper()
	outside := eval[[]string](b, `[...document.querySelectorAll(".tabs a, .axes text")].filter((e) => {
		const inner = e.getBoundingClientRect(), outer = e.closest(".tabs, figure").getBoundingClientRect();
		return inner.left < outer.left || inner.right > outer.right || (e.matches("a") && outer.height > 1.5 * inner.height);
	}).map((e) => e.textContent)`)
	if over := eval[int](b, "document.documentElement.scrollWidth - document.documentElement.clientWidth"); over > 0 || len(outside) > 0 {
		b.t.Errorf("%s is %d pixels too wide, and %q overflow", name, over, outside)
	}
}

func TestBackAndAChangeOfPeriodKeepTheKeyboardsPlace(t *testing.T) {
	t.Parallel()
	b := newTab(t, seed.Sample(now(), 20))
	b.open("")
	press := func(selector string) {
		b.do(chromedp.Focus(chromedp.CSS(selector)))
		b.follow(chromedp.KeyEvent(kb.Enter))
	}
	back := func() { eval[bool](b, "setTimeout(() => history.back()), true") }
	focused := func(selector string) {
		t.Helper()
		valkeytest.Eventually(t, "the focus is on "+selector, func() bool {
			// The page may be loading, and so give an error.
			is, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](fmt.Sprintf("document.activeElement.matches(%q)", selector)))
			return is
		})
	}
	press(keyed("web") + " a")
	press(`.periods a[href*="days=30"]`)
	focused(`[href*="days=30"][aria-current]`)
	b.follow(chromedp.KeyEvent(kb.Tab + kb.Enter))
	focused(`[href*="days=90"][aria-current]`)
	back()
	focused(`[href*="days=90"]:not([aria-current])`)
	back()
	focused(`[href*="days=30"]:not([aria-current])`)
	back()
	focused(keyed("web") + " a")
}

func TestLinksLeadToAnEngineWhoseNameStaysText(t *testing.T) {
	t.Parallel()
	name := `<img src=x onerror=alert(1)> "a/../b" & ?#%20` + strings.Repeat("W", 80)
	days := seed.Sample(now(), 20)
	for i := range days {
		if days[i].Engine == "news" {
			days[i].Engine = name
		}
	}
	b := newTab(t, days)
	defer b.quiet()()
	b.do(chromedp.EmulateViewport(320, 600))
	b.open("")
	for _, step := range []struct{ heading, link string }{
		{"2 engines are degraded", "article a"},
		{name, `.tabs a[href*="days=30"]`},
		{name, "a.home"},
		{"2 engines are degraded", "a.host"},
	} {
		if got := b.texts("h1"); !slices.Equal(got, []string{step.heading}) || len(b.texts("img")) > 0 {
			t.Fatalf("the heading is %q, want %q and no image", got, step.heading)
		}
		b.fits(step.heading)
		b.click(step.link)
	}
	if got := b.texts("h1"); !slices.Equal(got, []string{"Shop"}) {
		t.Errorf("the link home leads to %q", got)
	}
}

func TestWholeRowIsALinkOnAPhone(t *testing.T) {
	t.Parallel()
	b := newTab(t, seed.Sample(now(), 20))
	b.do(chromedp.EmulateViewport(360, 700, chromedp.EmulateMobile, chromedp.EmulateTouch))
	b.open("")
	weight := b.box("article .weight")
	b.follow(chromedp.TapXY(weight.X+weight.Width-5, weight.Y+5))
	if got := b.texts("h1"); !slices.Equal(got, []string{"news"}) {
		t.Errorf("a tap on the first row leads to %q", got)
	}
}
