package browsertest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/otelsearch/otelsearch/internal/testkit/seed"
)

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
			"overview": "", "minutes": "?engine=news&minutes", "day": "?engine=news&days=1", "week": "?engine=news", "quarter": "?engine=wiki&days=90",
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
			// Just after midnight, today's line is a dot.
			if b.box("path.line").Width < 50 && !strings.HasSuffix(name, "day") {
				t.Errorf("%s: the first line is not drawn", name)
			}
			b.screenshot(name)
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
		{name, `.tabs a[href*="days=30"]`},
		{name, "a.home"},
		{"2 engines are degraded", "a.host"},
	} {
		if got := b.texts("h1"); !slices.Equal(got, []string{step.heading}) || len(b.texts("img")) > 0 {
			t.Fatalf("the heading is %q, want %q and no image", got, step.heading)
		}
		if eval[bool](b, "document.documentElement.scrollWidth > innerWidth") {
			t.Errorf("the page of %q is too wide", step.heading)
		}
		b.click(step.link)
	}
	if got := b.texts("h1"); !slices.Equal(got, []string{"Shop"}) {
		t.Errorf("the link home leads to %q", got)
	}
}

func TestWholeRowIsALinkOnAPhone(t *testing.T) {
	b := newTab(t, seed.Sample(time.Now().UTC(), 20))
	b.do(chromedp.EmulateViewport(360, 700, chromedp.EmulateMobile, chromedp.EmulateTouch))
	b.open("")
	weight := b.box("article .weight")
	b.follow(chromedp.TapXY(weight.X+weight.Width-5, weight.Y+5))
	if got := b.texts("h1"); !slices.Equal(got, []string{"news"}) {
		t.Errorf("a tap on the first row leads to %q", got)
	}
}
