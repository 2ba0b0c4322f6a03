package detect

import (
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
	"github.com/otelsearch/otelsearch/stats"
)

// A shift is one engine's share of agreement in two spans of 100 searches. A
// share of -1 stands for no comparisons.
type shift struct{ before, after float64 }

// blameShifts gives every engine whose share halved an episode, and returns the engines
// that keep it, and those that are not judged. The engines are a, b, c and so on.
func blameShifts(shifts []shift) (blamed, unjudged string) {
	since := time.Date(2027, 3, 1, 12, 30, 0, 0, time.UTC)
	var days []stats.Day
	for i, s := range shifts {
		d := stats.Day{Engine: string(rune('a' + i)), Start: since.Truncate(24 * time.Hour), Detail: &stats.Detail{}}
		for minute, share := range []float64{s.before, s.after} {
			if share >= 0 {
				counts := stats.Counts{Compared: 1000, Agreed: int64(1000 * share)}
				d.Detail.Minutes = append(d.Detail.Minutes, stats.Minute{Start: since.Add(time.Duration(minute-1) * time.Minute), Counts: counts})
				d.Detail.Add(&counts)
			}
		}
		d.Detail.Hours = []stats.Hour{{Start: since.Truncate(time.Hour), Counts: d.Detail.Counts}}
		days = append(days, d)
	}
	fleet := NewFleet(days, since.Add(30*time.Second))
	for i, name := range fleet.Names {
		e := fleet.Engine(name)
		gap := e.Examine(timeline.Agreement).Gap
		if s := shifts[i]; s.after >= 0 && s.after < s.before/2 {
			if gap = e.excuse(&Episode{Figure: timeline.Agreement, Value: s.after, Usual: s.before, Since: since}); gap == "" {
				blamed += name
			}
		}
		if gap == LittleOverlap || gap == PeerFell {
			unjudged += name
		}
	}
	return blamed, unjudged
}

func TestOnlyTheEngineThatChangedIsBlamed(t *testing.T) {
	for name, c := range map[string]struct {
		shifts           []shift
		blamed, unjudged string
	}{
		"nothing changes":                    {[]shift{{0.6, 0.6}, {0.5, 0.45}, {0.3, 0.3}}, "", ""},
		"its peers fall by over half":        {[]shift{{0.8, 0}, {0.7, 0.25}, {0.6, 0.25}}, "a", "bc"},
		"a peer agreed with it alone":        {[]shift{{0.6, 0}, {0.2, 0}, {0.5, 0.3}, {0.5, 0.3}}, "a", "b"},
		"its twin still agrees with a third": {[]shift{{0.9, 0}, {0.9, 0.05}, {0.06, 0.05}}, "a", "b"},
		"two engines cannot tell":            {[]shift{{0.6, 0}, {0.6, 0}}, "", "ab"},
		"nor can two beside a stranger":      {[]shift{{0.6, 0}, {0.6, 0}, {0, 0}}, "", "abc"},
		"the queries changed":                {[]shift{{0.8, 0.15}, {0.4, 0.12}, {0.4, 0.13}}, "", "abc"},
		"its closest peer left the group":    {[]shift{{0.8, 0.1}, {0.8, -1}, {0.4, 0.38}, {0.4, 0.38}}, "", "a"},
		"the engines have little in common":  {[]shift{{0.02, 0}, {0.02, 0.02}, {0.01, 0.01}}, "", "abc"},
	} {
		if blamed, unjudged := blameShifts(c.shifts); blamed != c.blamed || unjudged != c.unjudged {
			t.Errorf("%s: blamed %q and did not judge %q, want %q and %q", name, blamed, unjudged, c.blamed, c.unjudged)
		}
	}
}
