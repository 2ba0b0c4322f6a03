package browsertest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/otelsearch/otelsearch/internal/testkit/seed"
)

func TestOpenPageShowsANewFindingAndSaysWhenItsServerHasGone(t *testing.T) {
	t.Parallel()
	all := seed.Sample(now(), 20)
	b := newTab(t, renamed(all, "web", "web"))
	b.open("")
	b.until(`document.querySelector("h1").textContent == "No engine is degraded"`)

	b.store(renamed(all, "news", "blog"))
	b.until(`document.querySelector(".finding")?.textContent.includes("Off-topic") === true`)
	b.until(`document.title.startsWith("1 engine is degraded") && !document.querySelector(".notice").checkVisibility()`)

	b.server.Close()
	b.until(noticeSays("server does not answer"))
}

func TestOutageShowsANoticeAndKeepsTheReadersPlace(t *testing.T) {
	t.Parallel()
	b := newTab(t, seed.Sample(now(), 20))
	b.valkey.Do("SAVE") // so that a restarted server has the stats from its first answer on
	b.do(chromedp.EmulateViewport(1000, 400))
	for _, c := range []struct{ name, query, prepare, kept string }{
		{"focus in the filter", "", `document.querySelector("input").focus()`, `document.activeElement.matches("input")`},
		{"a selected word", "", `getSelection().selectAllChildren(document.querySelector("bdi"))`, `getSelection().toString() == "news"`},
		{"an engine's page", "?engine=wiki&days=90", `document.querySelector(".axes").focus()`, `document.activeElement.matches(".axes")`},
	} {
		b.open(c.query)
		eval[bool](b, c.prepare+"; scrollTo(0, 200); true")
		undisturbed := func(when string) {
			if !eval[bool](b, c.kept+" && scrollY == 200") {
				t.Errorf("%s: %s, the page has lost its place; it is scrolled to %d", c.name, when, eval[int](b, "scrollY"))
			}
		}
		fail := b.valkey.Freeze
		if c.query == "" {
			fail = func() func() { b.valkey.Kill(); return func() { b.valkey.Start() } }
		}
		end := fail()
		b.match("the first notice", b.shows(".notice", "."), "cannot be read from Valkey.*out of date")
		b.until(noticeSays("out of date"))
		undisturbed("in the outage")
		end()
		b.until(`!document.querySelector(".notice").checkVisibility()`)
		undisturbed("after the outage")
	}
}

func TestPagesLoadedInAnOutageAreTruthfulAndCanBeFiltered(t *testing.T) {
	t.Parallel()
	b := newTab(t, seed.Sample(now(), 90))
	b.open("?engine=web&days=42")
	held := b.text(keyed("Traffic") + " figcaption")
	b.open("?engine=web&days=90")
	whole := b.text(keyed("Traffic") + " figcaption")
	b.match("the traffic", whole, "over 90 days")

	thaw := b.valkey.Freeze()
	b.shows(".notice", "cannot be read from Valkey")
	b.has(keyed("Traffic")+" figcaption", whole) // an open page keeps its 90 days
	b.open("")
	b.do(chromedp.SendKeys(chromedp.CSS("input"), "wi"))
	b.shows("article bdi", "^wiki$")
	b.has(".notice", "cannot be read from Valkey")

	b.open("?engine=web&days=90")
	b.has(keyed("Traffic")+" figcaption", held)
	b.has("main", "over 42 days", "over 90 days")
	b.screenshots("outage")
	thaw()
	b.shows(keyed("Traffic")+" figcaption", whole)
}

func TestFilterIsKeptAndTheListFollowsIt(t *testing.T) {
	t.Parallel()
	b := newTab(t, seed.Sample(now(), 20))
	b.open("")
	listed := func(n int) { t.Helper(); b.until(fmt.Sprintf(`document.querySelectorAll("article").length == %d`, n)) }
	b.do(chromedp.SendKeys(chromedp.CSS("input"), "wi"), chromedp.Blur(chromedp.CSS("input")))
	listed(1)
	b.awaitRefresh()
	if got := eval[string](b, `document.querySelector("input").value + location.search`); got != "wi?q=wi" {
		t.Errorf("after a refresh, the box and the address hold %q", got)
	}
	listed(1)

	box := b.box("input")
	cross := chromedp.MouseClickXY(box.X+box.Width-19, box.Y+box.Height/2)
	b.do(chromedp.Focus(chromedp.CSS("input")), cross)
	listed(6)
}

func TestClickThatSpansARefreshArrives(t *testing.T) {
	t.Parallel()
	all := seed.Sample(now(), 20)
	b := newTab(t, renamed(all, "web", "web"))
	b.open("")
	link := b.box("article a")
	mouse := func(event input.DispatchMouseEventType) chromedp.Action[chromedp.Void] {
		return chromedp.MouseEvent(event, link.X+5, link.Y+5, chromedp.ButtonLeft, chromedp.ClickCount(1))
	}
	b.do(mouse("mousePressed"))
	b.store(renamed(all, "news", "blog")) // which belongs above the pressed row
	b.until(`document.title.startsWith("1 engine is degraded")`)
	b.follow(mouse("mouseReleased"))
	if got := b.texts("h1"); !slices.Equal(got, []string{"web"}) {
		t.Errorf("the click leads to %q", got)
	}
}

func TestAnyPointOfAChartCanBeReadAndStays(t *testing.T) {
	t.Parallel()
	b := newTab(t, seed.Sample(now(), 20))
	b.do(chromedp.EmulateViewport(360, 900, chromedp.EmulateMobile, chromedp.EmulateTouch))
	b.open("?engine=web&days=30")
	steps := b.texts("figure:first-child .axes title")
	shows := func(how string, step int) {
		t.Helper()
		if got := b.texts(".readout")[0]; got != steps[step] {
			t.Errorf("after %s the readout is %q, want %q", how, got, steps[step])
		}
	}
	b.do(chromedp.Focus(chromedp.CSS(".axes")), chromedp.KeyEvent(kb.ArrowLeft+kb.ArrowLeft))
	shows("two steps left", len(steps)-3)
	b.do(chromedp.KeyEvent(kb.Home + kb.ArrowRight))
	b.awaitRefresh()
	shows("Home, a step right and a refresh", 1)

	sixth := b.box(".axes > rect:nth-of-type(6)")
	b.do(chromedp.TapXY(sixth.X+sixth.Width/2, sixth.Y+20))
	b.awaitRefresh()
	shows("a tap and a refresh", 5)
}
