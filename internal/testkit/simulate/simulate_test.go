package simulate_test

import (
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
)

var (
	now     = time.Date(2026, time.June, 10, 12, 30, 0, 0, time.UTC)
	profile = simulate.Profile{CallsPerHour: 100, Results: 10, Score: 2, Latency: 200 * time.Millisecond, Errors: 0.02}
)

func TestDaysAddUpAndFollowTheProfile(t *testing.T) {
	fleet := simulate.Fleet{Seed: 1, Engines: []simulate.Engine{{Profile: profile}}, Buckets: []time.Duration{time.Second / 10, time.Second}}
	for _, d := range fleet.Days(now, 5) {
		var inHours, inBuckets int64
		for _, h := range d.Detail.Hours {
			inHours += h.Calls()
		}
		for _, b := range d.Detail.Latency {
			inBuckets += b.Calls
		}
		if inHours != d.Queries || inBuckets != d.Queries {
			t.Errorf("%v: %d queries, %d in hours, %d in buckets", d.Start, d.Queries, inHours, inBuckets)
		}
		for name, ratio := range map[string]float64{
			"calls":   float64(d.Queries) / (100 * min(24, now.Sub(d.Start).Hours())),
			"results": float64(d.ResultsReturned) / float64(10*(d.Queries-d.Errors)),
			"score":   float64(d.TotalScore) / float64(2000*(d.Queries-d.Errors)),
			"latency": float64(d.TotalLatencyMS) / float64(200*d.Queries),
		} {
			if math.Abs(ratio-1) > 0.1 {
				t.Errorf("%v: %s is %.2f of the profile's", d.Start, name, ratio)
			}
		}
	}
}

func TestFaultChangesOnlyItsOwnHours(t *testing.T) {
	e := simulate.Engine{Profile: profile}
	before := simulate.NewFleet(1, e).Days(now, 1)[0].Detail.Hours
	e.Faults = []simulate.Fault{{From: before[3].Start, Until: before[5].Start, Change: func(p *simulate.Profile) { p.Empty = 1 }}}
	for i, after := range simulate.NewFleet(1, e).Days(now, 9)[8].Detail.Hours {
		if changed := !reflect.DeepEqual(before[i], after); changed != (i == 3 || i == 4) {
			t.Errorf("hour %d: changed = %v", i, changed)
		}
	}
}
