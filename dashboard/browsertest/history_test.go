package browsertest

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/stats"
)

const day = 24 * time.Hour

// history returns the engines' n days up to end.
func history(end time.Time, n int, engines ...simulate.Engine) []stats.Day {
	return seed.Fleet(engines...).Days(end, n)
}

// fault begins on a whole minute some time ago. With no length, it lasts.
func fault(ago, length time.Duration, change func(*simulate.Profile)) simulate.Fault {
	f := simulate.Fault{From: now().Truncate(time.Minute).Add(-ago), Change: change}
	if length > 0 {
		f.Until = f.From.Add(length)
	}
	return f
}

func outage(ago, length time.Duration, reason engine.Reason) simulate.Fault {
	return fault(ago, length, func(p *simulate.Profile) { p.Errors, p.Reason = 1, reason })
}

func TestEveryIncidentIsListedAndTheirCountsAddUp(t *testing.T) {
	t.Parallel()
	web := steady("web")
	web.Faults = []simulate.Fault{
		outage(60*day, 5*time.Hour, engine.ReasonNetwork), outage(2*day, time.Hour, engine.ReasonNetwork),
		outage(55*time.Minute, 2*time.Minute, engine.ReasonNetwork), outage(40*time.Minute, 4*time.Minute, engine.ReasonAuth),
		outage(25*time.Minute, 2*time.Minute, engine.ReasonNetwork), outage(10*time.Minute, 3*time.Minute, engine.ReasonAuth),
	}
	days := history(now(), 90, web)
	b := newTab(t, days)
	for _, c := range []struct {
		period          string
		days, incidents int
	}{{"minutes", 1, 4}, {"days=1", 1, 4}, {"days=7", 7, 5}, {"days=90", 90, 6}} {
		b.open("?engine=web&" + c.period)
		var listed int64
		for _, text := range b.texts(".incidents li span") {
			n, err := strconv.ParseInt(strings.ReplaceAll(strings.Fields(text)[0], ",", ""), 10, 64)
			b.check(err)
			listed += n
		}
		stored, _ := stats.Sum(days[len(days)-c.days:])
		if listed != stored.Errors {
			t.Errorf("%s: the incidents lost %d calls, and %d are stored", c.period, listed, stored.Errors)
		}
		b.has(".incidents", fmt.Sprintf(`^%d incidents .*In the whole period: %s of`, c.incidents, printable.Count(stored.Errors)))
		b.has(".incidents li span", `^\d+ lost \(auth\) \d+ lost \(network\) \d+ lost \(auth\) \d+ lost \(network\)`)
	}
	b.screenshots("incidents")
}

func TestRowsTellOneStory(t *testing.T) {
	t.Parallel()
	offTopic := func(share float64) func(*simulate.Profile) { return func(p *simulate.Profile) { p.OffTopic = share } }
	dipped, picky, web := steady("dipped"), steady("picky"), steady("web")
	dipped.Faults = []simulate.Fault{fault(100*time.Minute, 0, offTopic(1)), fault(40*time.Minute, 0, offTopic(0.97))}
	picky.Empty = 0.05
	picky.Faults = []simulate.Fault{fault(5*time.Hour, 0, func(p *simulate.Profile) { p.Empty = 0.4 })}
	start, silentSince := dipped.Faults[0].From.Format("15:04"), now().Add(-25*day)
	days := append(history(now(), 20, dipped, picky, web), history(silentSince, 10, steady("silent"))...)
	b := newTab(t, days)

	b.open("")
	b.has(row("dipped"), "^dipped degraded .*"+start, "Recovered")
	b.has(row("picky")+" .weight b", `^1\.00$`)
	b.has(row("silent")+" .now", "No calls since "+silentSince.Format("Mon 2 Jan"), "answered")
	b.screenshots("stories")
	b.click(row("dipped") + " a")
	b.has(".incidents", "^1 incident over 3 hours "+start+" to now")

	// The page's three hours have the minutes that a reader, and so the CLI, gets at the same time.
	b.open("?engine=web&minutes")
	shown := eval[[]string](b, fmt.Sprintf(`[document.querySelector("time").dateTime, document.querySelector(%q).textContent]`, keyed("Traffic")+" strong"))
	at, err := time.Parse(time.RFC3339, shown[0])
	b.check(err)
	reader, err := stats.NewReader(stats.WithURL(b.valkey.Addr), stats.WithLocation(layout.Location))
	b.check(err)
	defer reader.Close()
	read, err := reader.Read(t.Context(), stats.Query{Engines: []string{"web"}, Last: at, HourDays: 1})
	b.check(err)
	var calls int64
	for _, m := range read.Days[0].Detail.Minutes {
		calls += m.Calls()
	}
	b.match("the traffic", shown[1], "^"+printable.Count(calls)+" calls$")
}

func TestOneCallInADailyHashDoesNotHideThatTheStatsStopped(t *testing.T) {
	t.Parallel()
	lone := stats.Day{Engine: "legacy", Start: now(), Totals: stats.Totals{Queries: 1}}
	b := newTab(t, append(history(now().Add(-17*time.Hour), 20, steady("web"), steady("news")), lone))
	b.open("")
	b.has("h1", "^The stats have stopped$")
	b.until(noticeSays("No stats since"))
	b.match("the metrics", b.metrics(), "otelsearch_stats_stopped 1")
}

func TestWrongTimeZoneIsTheFirstThingOnEveryPage(t *testing.T) {
	t.Parallel()
	_, offset := now().Zone()
	b := newTab(t, seed.Sample(now(), 20), stats.WithLocation(store.FixedZone(offset+5*3600+1800)))
	r := newReplica(b)
	r.ask(r.api("web", 200), 1)
	valkeytest.Eventually(t, "the writer has stored its zone", func() bool {
		n, _ := b.valkey.Do("EXISTS", layout.ZoneKey()).AsInt64()
		return n == 1
	})
	for _, query := range []string{"?engine=web", ""} {
		b.open(query)
		b.shows("main > :first-child", "^Wrong time zone: .*"+regexp.QuoteMeta(layout.Location.String()))
		b.has("body", ".", "Skipped keys", "have stopped, or")
	}
	b.screenshots("zone")
}
