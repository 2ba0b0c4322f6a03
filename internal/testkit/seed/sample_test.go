package seed_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/quality"
)

var clocks = flag.Int("clocks", 14, "at how many times the sample is judged")

func TestSampleHasItsTwoFaultsAndNoOtherAtAnyTime(t *testing.T) {
	// The step is no multiple of a minute, an hour, a day or a week, so the times spread over each.
	const step = 61*time.Hour + 37*time.Minute + 23*time.Second
	want := []string{"legacy healthy []", "news degraded [off_topic_share]", "products healthy []", "web healthy []", "wiki degraded [avg_latency_ms]"}
	zone, err := time.LoadLocation("America/Los_Angeles")
	if err != nil {
		t.Fatal(err)
	}
	first := time.Date(2027, 1, 4, 14, 55, 0, 0, zone) // random calls have a streak of empty answers then
	for i := range *clocks {
		now := first.Add(time.Duration(i) * step)
		days := seed.Sample(now, 20+i%2*10)
		for _, late := range []time.Duration{0, time.Minute} { // a test reads after it has seeded
			var got []string
			for _, r := range quality.Assess(days, now.Add(late)).Reports {
				var signals []quality.Signal
				for _, incident := range r.Incidents {
					for _, f := range incident.Findings {
						signals = append(signals, f.Signal)
					}
				}
				if r.Engine != "videos" || len(signals) > 0 {
					got = append(got, fmt.Sprintf("%s %s %v", r.Engine, r.State, signals))
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("%v after %v, the engines are %q", late, now, got)
			}
		}
	}
}
