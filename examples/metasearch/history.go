package main

import (
	"context"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
	"github.com/otelsearch/otelsearch/quality"
)

const demoDays = 90 + quality.HistoryDays // so that the longest chart has its usual range throughout

// simulateHistory stops short of the current minute, where healthy calls would
// hide the first few real ones.
func simulateHistory(ctx context.Context, engines map[string]textEngine, valkeyURL string, now time.Time) error {
	fleet := simulate.NewFleet(1)
	fleet.Buckets = seed.Buckets()
	fleet.Weekly, fleet.Daily = 0.03, 0.02 // real searches have no rhythm, and must look usual at any hour
	for name, e := range engines {
		profile, err := measure(ctx, e)
		if err != nil {
			return err
		}
		if name == bleveName { // the backup, which is asked only when remote is late or fails
			profile.CallsPerHour /= 100
		}
		fleet.Engines = append(fleet.Engines, simulate.Engine{Name: name, Profile: profile})
	}

	conn, err := valkeyconn.Open(valkeyURL)
	if err != nil {
		return err
	}
	defer conn.Close()
	client, err := conn.Client(ctx)
	if err != nil {
		return err
	}
	return seed.Write(ctx, client, store.DefaultLayout(), fleet.Days(now.UTC().Truncate(time.Minute), demoDays))
}

// measure finds how an engine answers the demo's queries, with this machine and
// this release of Go.
func measure(ctx context.Context, e textEngine) (simulate.Profile, error) {
	p := simulate.Profile{CallsPerHour: 300, Errors: 0.002, OffTopic: 0.01}
	n, found, start := len(demoSearches), 0.0, time.Now()
	for _, search := range demoSearches {
		q := engine.Query{Text: search.query, Limit: pageSize}
		response, err := e.Search(ctx, q)
		if err != nil {
			return p, err
		}
		if outcome := engine.Describe(q, response); outcome.Results > 0 {
			found, p.Results, p.Score = found+1, p.Results+float64(outcome.Results), p.Score+outcome.AvgScore
		}
	}
	p.Empty, p.Results, p.Score = 1-found/float64(n), p.Results/max(found, 1), p.Score/max(found, 1)
	// The past was on a slower machine, or else starting a browser would be a finding.
	p.Latency = 2*time.Since(start)/time.Duration(n) + 15*time.Millisecond
	return p, nil
}
