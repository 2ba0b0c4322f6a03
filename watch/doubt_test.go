package watch

import (
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// follow refreshes a tracker on an engine that has five calls a second, of which
// all fail during an outage. It returns how many refreshes had a finding, and
// how long after the outage's start each change was told.
func follow(from time.Time, lasts time.Duration) (findings int, told map[Kind][]time.Duration) {
	start := from.Truncate(time.Minute).Add(-time.Minute)
	usual := simulate.Profile{CallsPerHour: 100, Results: 10, Errors: 0.02}
	days := simulate.NewFleet(1, simulate.Engine{Name: "e", Profile: usual}).Days(start, 3)
	today := &days[len(days)-1]

	var t tracker
	told = map[Kind][]time.Duration{}
	for now, call := start, 0; now.Before(from.Add(lasts + 4*time.Minute)); {
		var added stats.Counts
		for range 5 * defaultInterval / time.Second {
			now, call = now.Add(time.Second/5), call+1
			if call%50 == 0 || now.After(from) && now.Sub(from) <= lasts {
				added.ByStatus[engine.StatusError]++
			} else {
				added.ByStatus[engine.StatusOK]++
				added.Results += 10
			}
		}
		d := new(*today.Detail) // a snapshot's never changes
		if minute := now.Add(-1).Truncate(time.Minute); d.Minutes[len(d.Minutes)-1].Start.Before(minute) {
			d.Minutes = append(d.Minutes, stats.Minute{Start: minute})
		}
		d.Add(&added)
		d.Hours[len(d.Hours)-1].Add(&added)
		d.Minutes[len(d.Minutes)-1].Add(&added)
		today.Detail = d

		s := &Snapshot{Time: now, Days: days, Assessment: quality.Assess(days, now), index: map[string]int{"e": 0}}
		if s.Reports[0].State == quality.Degraded {
			findings++
		}
		for _, c := range t.update(s, now) {
			told[c.Kind] = append(told[c.Kind], now.Sub(from))
		}
	}
	return findings, told
}

func TestFewBadSecondsAreNotToldAndAnOutageIs(t *testing.T) {
	for second := time.Duration(6); second < 66; second += 7 {
		from := noon.Add(10*time.Minute + second*time.Second)
		if findings, told := follow(from, 4*time.Second); findings == 0 && second < 30 || len(told) > 0 {
			t.Errorf("a flicker from second %d gave %d findings and told %v, want findings and nothing told", second, findings, told)
		}
		_, told := follow(from, time.Minute)
		if len(told[Degraded]) != 1 || told[Degraded][0] > 30*time.Second || len(told[Recovered]) != 1 || told[Recovered][0] > 3*time.Minute {
			t.Errorf("an outage from second %d told %v", second, told)
		}
	}
}
