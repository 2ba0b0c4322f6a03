package main

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// A learner is the three engines in a group whose weights come from its stats.
type learner struct {
	t        *testing.T
	group    *fanout.Group
	provider *sdkmetric.MeterProvider
	reader   *stats.Reader
	weights  map[string]float64
}

func newLearner(t *testing.T, engines map[string]textEngine) *learner {
	url := miniredis.RunT(t).Addr()
	l := &learner{t: t, reader: must(stats.NewReader(stats.WithURL(url))), weights: map[string]float64{}}
	l.provider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(must(exporter.New(exporter.WithURL(url))))))
	t.Cleanup(func() { l.reader.Close(); _ = l.provider.Shutdown(context.Background()) })
	wrapped := map[string]textEngine{}
	for name, e := range engines {
		wrapped[name], l.weights[name] = must(otelsearch.Wrap(name, e, engine.Describe, otelsearch.WithMeterProvider(l.provider))), 1
	}
	l.group = must(fanout.New(wrapped, fanout.WithMinWait(searchTimeout), fanout.WithWeights(func(name string) float64 { return l.weights[name] })))
	return l
}

// find returns the first right answer to a request and its rank, or 0 if the page has none.
func (l *learner) find(r request) (hit fanout.Hit, rank int) {
	for i, hit := range must(l.group.Search(l.t.Context(), engine.Query{Text: r.query, Limit: pageSize})).Hits {
		if slices.Contains(r.answers, hit.Title) {
			return hit, i + 1
		}
	}
	return hit, 0
}

// learn plays users who open the first right answer, and then updates the weights.
func (l *learner) learn(requests []request, searches int, rng *rand.Rand) {
	for range searches {
		if hit, rank := l.find(requests[rng.IntN(len(requests))]); rank > 0 {
			must(0, l.group.Chosen(l.t.Context(), hit.Token))
		}
	}
	must(0, l.provider.ForceFlush(l.t.Context()))
	read := must(l.reader.Read(l.t.Context(), stats.Query{Days: quality.HistoryDays, HourDays: quality.HourDays}))
	for _, c := range quality.Calibrate(read.Days, time.Now()) {
		l.weights[c.Engine] = c.Weight
	}
}

func (l *learner) meanReciprocalRank(requests []request) (mean float64) {
	for _, r := range requests {
		if _, rank := l.find(r); rank > 0 {
			mean += 1 / float64(rank) / float64(len(requests))
		}
	}
	return mean
}

// remembering answers each query once, since the test repeats them.
func remembering(e textEngine) textEngine {
	answers := map[string]engine.Response{}
	return engine.Func(func(ctx context.Context, q engine.Query) (_ engine.Response, err error) {
		if _, known := answers[q.Text]; !known {
			answers[q.Text], err = e.Search(ctx, q)
		}
		return answers[q.Text], err
	})
}

// These engines differ in kind: two of them answer few queries, and those well.
func TestLearningFromLinksDoesNotSpoilTheResults(t *testing.T) {
	engines := sharedEngines()
	for name, e := range engines {
		engines[name] = remembering(e)
	}
	var demo []request
	for _, s := range demoSearches {
		demo = append(demo, request{s.query, []string{s.wanted}})
	}
	for name, c := range map[string]struct {
		seen, tried []request
		leastWeight float64
	}{
		"plain requests": {readRequests("tuning"), readRequests("unseen"), 0.5},
		"the demo":       {demo, demo, 0.75},
	} {
		t.Run(name, func(t *testing.T) {
			l, rng := newLearner(t, engines), rand.New(rand.NewPCG(1, 2))
			equal := l.meanReciprocalRank(c.tried)
			learned := equal
			for round := range 20 {
				l.learn(c.seen, 100, rng)
				if learned = l.meanReciprocalRank(c.tried); learned < equal-0.02 {
					t.Fatalf("after %d searches, %.3f against %.3f, with weights %.2v", 100*(round+1), learned, equal, l.weights)
				}
			}
			if slices.Min(slices.Collect(maps.Values(l.weights))) < c.leastWeight {
				t.Errorf("a good engine has lost its weight: %.2v", l.weights)
			}
			t.Logf("the mean reciprocal rank went from %.3f to %.3f, with weights %.2v", equal, learned, l.weights)
		})
	}
}
