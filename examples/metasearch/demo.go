package main

import (
	"context"
	"hash/crc32"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/examples/metasearch/stdlib"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
	"github.com/otelsearch/otelsearch/quality"
)

const (
	demoLabel  = "Demo: history before this run is simulated, and the engine “" + namesName + "” is broken on purpose."
	demoBanner = `This is a demo. The history before this run is simulated, VALKEY_URL is not
used, and the server is sending itself real searches. The engine "` + namesName + `" has
just broken silently: it reports no errors, but returns the wrong documents.
Watch it get caught in a few seconds, here and at %s/stats/

`
	demoDays  = 90 + quality.HistoryDays // so that the longest chart has its usual range throughout
	demoPause = 100 * time.Millisecond   // between searches
)

// demoQueries are few, so that the first seconds' searches are a fair sample.
var demoQueries = []string{
	"read file", "http server", "json marshal", "parse time", "sort slice", "context cancel",
	"split string", "mutex lock", "gzip reader", "parse url",
}

// prepareDemo fills the store with a healthy past, and then breaks an engine.
func prepareDemo(ctx context.Context, b *backends, valkeyURL string) error {
	if err := simulateHistory(ctx, b.byName(), valkeyURL, time.Now()); err != nil {
		return err
	}
	b.names = scrambled(b.names, b.docs)
	return nil
}

// simulateHistory stops short of the current hour. Healthy calls there would
// hide the first few real ones, for longer the later in the hour it is.
func simulateHistory(ctx context.Context, engines map[string]textEngine, valkeyURL string, now time.Time) error {
	fleet := simulate.NewFleet(1)
	fleet.Buckets = seed.Buckets()
	fleet.Weekly, fleet.Daily = 0.03, 0.02 // real searches have no rhythm, and must look usual at any hour
	for name, e := range engines {
		profile, err := measure(ctx, e)
		if err != nil {
			return err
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
	return seed.Write(ctx, client, store.DefaultLayout(), fleet.Days(now.UTC().Truncate(time.Hour), demoDays))
}

// measure finds how an engine answers the demo's queries, with this machine and
// this release of Go.
func measure(ctx context.Context, e textEngine) (simulate.Profile, error) {
	p := simulate.Profile{CallsPerHour: 300, Errors: 0.002, Empty: 0.01, OffTopic: 0.01}
	n, start := len(demoQueries), time.Now()
	for _, text := range demoQueries {
		q := engine.Query{Text: text, Limit: pageSize}
		response, err := e.Search(ctx, q)
		if err != nil {
			return p, err
		}
		outcome := engine.Describe(q, response)
		p.Results += float64(outcome.Results) / float64(n)
		p.Score += outcome.AvgScore / float64(n)
	}
	// The past was on a slower machine, or else starting a browser would be a finding.
	p.Latency = 2*time.Since(start)/time.Duration(n) + 15*time.Millisecond
	return p, nil
}

// scrambled acts like an index that is out of step with its documents: it finds
// as many results as ever, with the usual scores, but they are the wrong ones.
func scrambled(e textEngine, docs []stdlib.Doc) textEngine {
	return engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
		response, err := e.Search(ctx, q)
		for i, r := range response.Results {
			response.Results[i] = wrongDoc(docs, r.URL).Result(r.Score)
		}
		return response, err
	})
}

func wrongDoc(docs []stdlib.Doc, url string) stdlib.Doc {
	return docs[crc32.ChecksumIEEE([]byte(url))%uint32(len(docs))]
}

// sendDemoSearches searches the server at baseURL until ctx ends.
func sendDemoSearches(ctx context.Context, baseURL string) {
	client := &http.Client{Transport: &http.Transport{}} // never through a proxy
	defer client.CloseIdleConnections()
	for i := 0; ctx.Err() == nil; i++ {
		// A search that fails is only a missing sample.
		if resp, err := client.Get(baseURL + "/search?q=" + url.QueryEscape(demoQueries[i%len(demoQueries)])); err == nil {
			_, _ = io.Copy(io.Discard, resp.Body)
			resp.Body.Close()
		}
		time.Sleep(demoPause)
	}
}
