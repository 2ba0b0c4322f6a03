package dashboard

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/otelsearch/otelsearch/quality"
)

func TestLineBreaksAtAGapAndBandCoversJudgedSteps(t *testing.T) {
	w := lastDays(time.Date(2026, 6, 5, 9, 0, 0, 0, time.UTC), 5)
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

func TestHoursAlignWithTheStoredOnesInAnyZone(t *testing.T) {
	for _, name := range []string{"Asia/Kathmandu", "Europe/Berlin", "America/Santiago"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for now := time.Date(2026, 1, 1, 0, 20, 0, 0, zone); now.Year() == 2026; now = now.Add(7 * time.Hour) {
			hours, days := lastHours(now, 24), lastDays(now, 7)
			if hours.to.Sub(now) != 40*time.Minute || len(hours.ticks()) < 3 {
				t.Fatalf("at %v, the hours end at %v with ticks %v", now, hours.to, hours.ticks())
			}
			if span := newPlot(days, nil).Span(); span != "7 days" || !days.to.After(now) {
				t.Fatalf("at %v, the week is %s and ends at %v", now, span, days.to)
			}
		}
	}
}
