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
// one in every fails during a fault. It returns how many refreshes had a finding, and
// how long after the outage's start each change was told.
func follow(from time.Time, lasts time.Duration, every int) (findings int, told map[Kind][]time.Duration) {
	start := from.Truncate(time.Minute).Add(-time.Minute)
	usual := simulate.Profile{CallsPerHour: 100, Results: 10, Errors: 0.02}
	days := simulate.NewFleet(1, simulate.Engine{Name: "e", Profile: usual}).Days(start, 3)
	today := &days[len(days)-1]

	t := tracker{wake: func() {}}
	state := alarms{}
	told = map[Kind][]time.Duration{}
	for now, call := start, 0; now.Before(from.Add(lasts + 4*time.Minute)); {
		var added stats.Counts
		for range 5 * defaultInterval / time.Second {
			now, call = now.Add(time.Second/5), call+1
			if call%50 == 0 || now.After(from) && now.Sub(from) <= lasts && call%every == 0 {
				added.ByStatus[engine.StatusError]++
			} else {
				added.ByStatus[engine.StatusOK]++
				added.Results += 10
			}
		}
		d := new(*today.Detail) // a snapshot's never changes
		addAt(d, now.Add(-1), &added, true)
		today.Detail = d

		s := newSnapshot(&history{days: map[string][]stats.Day{"e": days}}, nil, now)
		s.checked = now
		if s.Reports[0].State == quality.Degraded {
			findings++
		}
		t.update(state, s, func(_ string, c Change) { told[c.Kind] = append(told[c.Kind], now.Sub(from)) })
	}
	return findings, told
}

func TestFewBadSecondsAreNotToldAndAnOutageIs(t *testing.T) {
	for second := time.Duration(6); second < 66; second += 7 {
		from := noon.Add(10*time.Minute + second*time.Second)
		if findings, told := follow(from, 4*time.Second, 1); findings == 0 && second < 30 || len(told) > 0 {
			t.Errorf("a flicker from second %d gave %d findings and told %v, want findings and nothing told", second, findings, told)
		}
		for every, within := range map[int]time.Duration{1: 15 * time.Second, 2: 30 * time.Second} {
			_, told := follow(from, time.Minute, every)
			if len(told[Degraded]) != 1 || told[Degraded][0] > within || len(told[Recovered]) != 1 || told[Recovered][0] > 3*time.Minute {
				t.Errorf("one failure in %d from second %d told %v", every, second, told)
			}
		}
	}
}
