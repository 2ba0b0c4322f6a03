package otelsearch_test

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
)

func TestBadValueIsLeftOutAndReportedOnceAMinute(t *testing.T) {
	for _, c := range []struct {
		outcome engine.Outcome
		latency time.Duration
		report  string
		want    counts
	}{
		{engine.Outcome{Results: 1, AvgScore: math.NaN()}, 0, "score NaN", counts{"calls ok": 3, "results": 3}},
		{engine.Outcome{Results: 1, AvgScore: math.Inf(-1)}, 0, "score -Inf", counts{"calls ok": 3, "results": 3}},
		{engine.Outcome{Results: 1, AvgScore: 1e300}, 0, "score 1e+300", counts{"calls ok": 3, "results": 3}},
		{engine.Outcome{Results: -1, AvgScore: 1}, 0, "count -1", counts{"calls ok": 3, "score positive": 3000}},
		{engine.Outcome{Status: 99}, 0, "status 99", counts{"calls error": 3}},
		{engine.Outcome{Results: 1}, -time.Second, "latency -1s", counts{"calls ok": 3, "results": 3}},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			recorder, _ := otelsearch.NewRecorder("e", r.option())
			for range 3 {
				recorder.Record(t.Context(), c.outcome, c.latency)
				time.Sleep(40 * time.Second)
			}
			r.want(c.want)
			if len(r.reports) != 2 || !strings.Contains(r.reports[0], c.report) || r.counts(true)["time"] != 0 {
				t.Errorf("reports: %q; counts: %v", r.reports, r.counts(true))
			}
		})
	}
}

func TestStateFollowsTheLastCallThatSaysSomething(t *testing.T) {
	r := newRig(t)
	recorder, _ := otelsearch.NewRecorder("e", r.option())
	if data := r.data("search.engine.state"); data != nil {
		t.Errorf("state before any call: %v", data)
	}
	for _, step := range []struct {
		status engine.Status
		want   int64
	}{
		{engine.StatusTimeout, 1}, {engine.StatusError, 2}, {engine.StatusCanceled, 2}, {engine.StatusRateLimited, 1},
		{engine.StatusBlocked, 2}, {engine.StatusOK, 0}, {engine.StatusShed, 0},
	} {
		recorder.Record(t.Context(), engine.Outcome{Status: step.status}, 0)
		if got := r.data("search.engine.state").(metricdata.Gauge[int64]).DataPoints[0].Value; got != step.want {
			t.Errorf("after %v the state is %d, want %d", step.status, got, step.want)
		}
	}
}
