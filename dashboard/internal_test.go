package dashboard

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/otelsearch/otelsearch/quality"
)

func TestLineBreaksAtAGapAndBandCoversJudgedSteps(t *testing.T) {
	w := lastDays(time.Date(2026, 6, 5, 9, 0, 0, 0, time.UTC), 5)
	w.step = day
	p := newPlot(w, []quality.Point{
		{Start: w.from, Value: 0},
		{Start: w.from.Add(day), Value: 5, Judged: true, Low: 4, High: 6},
		{Start: w.from.Add(4 * day), Value: 10, Degraded: true},
	})
	for _, path := range []struct{ name, got, want string }{
		{"line", p.Line(), "M100,1000 300,500 h0M900,0 h0"},
		{"fault", p.Fault(), "M900,0 h0"},
		{"band", p.Band(), "M200,400 300,400 400,400 400,600 300,600 200,600 Z"},
	} {
		if path.got != path.want {
			t.Errorf("%s = %q, want %q", path.name, path.got, path.want)
		}
	}
}

func TestPeriodsHoldNowAndHaveRoundTicksInAnyZone(t *testing.T) {
	for _, name := range []string{"Asia/Kathmandu", "Europe/Berlin", "America/Santiago"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for now := time.Date(2026, 1, 1, 0, 20, 0, 0, zone); now.Year() == 2026; now = now.Add(7 * time.Hour) {
			for span, w := range map[string]window{"3 hours": lastMinutes(now), "Today": lastDays(now, 1), "7 days": lastDays(now, 7)} {
				if w.Span() != span || w.from.After(now) || !w.to.After(now) || len(w.ticks()) < 3 {
					t.Fatalf("at %v, %s is %q, from %v to %v, with ticks %v", now, span, w.Span(), w.from, w.to, w.ticks())
				}
			}
		}
	}
}

func TestWideUsualRangeDoesNotFlattenTheLine(t *testing.T) {
	now := time.Now()
	p := newPlot(lastMinutes(now), []quality.Point{{Start: now, Value: 250, Usual: 240, High: 30_000, Judged: true}})
	if p.high != 500 {
		t.Errorf("the axis ends at %v, want 500", p.high)
	}
}

func TestAxisLabelsAreShort(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 0.25: "0.25", 800: "800", 1000: "1k", 15_000: "15k", 1.2e6: "1.2M", -6e9: "-6G", 1e19: "10E"} {
		if got := compact(v); got != want {
			t.Errorf("compact(%v) = %s, want %s", v, got, want)
		}
	}
}

func TestOnlyTheRunningStepIsUnfinished(t *testing.T) {
	zone, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	now := time.Date(2026, 10, 25, 23, 30, 10, 0, zone) // in the 25th hour of the day
	for _, w := range []window{lastMinutes(now), lastDays(now, 1), lastDays(now, 30)} {
		running := now.Truncate(w.step)
		if w.step == day {
			running = dayStart(now, 1)
		}
		if !w.IsUnfinished(running) || w.IsUnfinished(running.Add(-w.step)) {
			t.Errorf("by %s, the steps are %q and %q", w.Step(), w.name(running.Add(-w.step)), w.name(running))
		}
	}
}

func TestResumeCommandHoldsOnlyANameThatAShellLeavesAlone(t *testing.T) {
	for name, want := range map[string]string{"brave-2.eu": "brave-2.eu", "a b": "ENGINE", "$(id)": "ENGINE", "--all": "ENGINE", "web\n": "ENGINE"} {
		if got := resumeNote(name).Command; got != "enginestats resume "+want {
			t.Errorf("for %q the command is %q", name, got)
		}
	}
}
