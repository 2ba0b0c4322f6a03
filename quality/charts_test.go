package quality_test

import (
	"slices"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

func allCharts(days []stats.Day, now time.Time, s quality.Signal) [][]quality.Point {
	c := quality.NewCharts(days, now)
	return [][]quality.Point{c.Daily("a", s), c.Hourly("a", s), c.Minutely("a", s)}
}

func TestOldFaultIsMarkedUpToNow(t *testing.T) {
	days := history(noon, false, since(midnight.Add(-4*day), slow))
	from := expect(t, days, noon, quality.Degraded, quality.Latency).Findings[0].Since
	for i, points := range allCharts(days, noon, quality.Latency) {
		if len(points) < 30 {
			t.Fatalf("chart %d has %d points", i, len(points))
		}
		for _, p := range points {
			broken := !p.Start.Before(from)
			if !p.Judged || p.Degraded != broken || p.Low >= p.Usual || p.Calls > 50 && (p.Value > p.High) != broken {
				t.Errorf("got %+v", p)
			}
		}
	}
}

func TestLongChartHasEveryDayOnce(t *testing.T) {
	charts := quality.NewCharts(lone(noon, 100), noon)
	points := charts.Daily("a", quality.Results)
	for i, p := range points {
		if len(points) != 100 || !p.Judged || !p.Start.Equal(midnight.AddDate(0, 0, i-99)) {
			t.Fatalf("point %d of %d is %+v", i, len(points), p)
		}
	}
	if points := charts.Daily("nobody", quality.Latency); points != nil {
		t.Errorf("an unknown engine has %d points", len(points))
	}
}

func TestSilenceIsChartedAsZeroCalls(t *testing.T) {
	hours := quality.NewCharts(history(noon, false, since(midnight, silent)), noon).Hourly("a", quality.Traffic)
	if p := hours[len(hours)-1]; !p.Start.Equal(noon.Add(-time.Hour)) || p.Value != 0 || p.Usual < 50 || !p.Degraded {
		t.Errorf("got %+v", p)
	}
}

func TestEachFigureHasOneValueFromTheFirstCalls(t *testing.T) {
	c := stats.Counts{Results: 20, Score: 1598, LatencyMicros: 2400}
	c.ByStatus[engine.StatusOK], c.ByStatus[engine.StatusError], c.ByStatus[engine.StatusCanceled] = 2, 2, 1
	days := []stats.Day{{
		Engine: "a", Start: midnight,
		Totals: stats.Totals{Queries: 5, ResultsReturned: 20, Errors: 2, TotalScore: 1598}, // each latency is cut to 0 ms
		Detail: &stats.Detail{Counts: c, Hours: []stats.Hour{{Start: noon, Counts: c}}, Minutes: []stats.Minute{{Start: noon, Counts: c}}},
	}}
	for s, want := range map[quality.Signal]string{
		quality.Traffic: "5 calls", quality.Unanswered: "50%", quality.Errors: "50%",
		quality.Results: "10", quality.Score: "0.799", quality.Latency: "0.48 ms",
	} {
		ofCounts, _ := s.Of(&c)
		ofDays, _ := s.OfTotals(stats.Sum(days))
		values := []float64{ofCounts, ofDays}
		for _, p := range slices.Concat(allCharts(days, noon.Add(time.Second), s)...) {
			values = append(values, p.Value)
		}
		if len(values) != 5 || slices.ContainsFunc(values, func(v float64) bool { return s.Format(v) != want }) {
			t.Errorf("%s is %v, want %s five times", s, values, want)
		}
	}
	if _, known := quality.Empty.OfTotals(days[0].Totals, nil); known {
		t.Error("six fields tell the empty share")
	}
}

func TestFormatGroupsThousands(t *testing.T) {
	got := []string{quality.Traffic.Format(1234567), quality.Traffic.Format(999.6), quality.Latency.Format(1250.4), quality.Score.Format(-123)}
	if want := []string{"1,234,567 calls", "1,000 calls", "1,250 ms", "-123"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
