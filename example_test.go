package otelsearch_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/overload"
	"github.com/otelsearch/otelsearch/retry"
)

// newProvider stands for the meter provider that a server already has, with the
// exporter's reader added. done shuts it down, and prints what was stored.
func newProvider() (provider *sdkmetric.MeterProvider, done func()) {
	db, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	exp, err := exporter.New(exporter.WithURL(db.Addr()))
	if err != nil {
		log.Fatal(err)
	}
	provider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(exp)))
	return provider, func() {
		if err := provider.Shutdown(context.Background()); err != nil {
			log.Fatal(err)
		}
		for _, key := range db.Keys() {
			if strings.HasPrefix(key, "engine_stats:") {
				fmt.Printf("%s: %s queries, %s results, %s rate limited\n", strings.Split(key, ":")[1],
					db.HGet(key, "queries"), db.HGet(key, "results_returned"), db.HGet(key, "rate_limited"))
			}
		}
		db.Close()
	}
}

type Backend interface {
	Name() string
	Search(ctx context.Context, query string) ([]string, error)
}

type shelf []string

func (shelf) Name() string { return "shelf" }

func (s shelf) Search(ctx context.Context, query string) ([]string, error) {
	return s.SearchPage(ctx, query, 0, len(s))
}

func (s shelf) SearchPage(_ context.Context, query string, from, size int) (hits []string, err error) {
	for _, title := range s {
		if strings.Contains(title, query) {
			hits = append(hits, title)
		}
	}
	return hits[min(from, len(hits)):min(from+size, len(hits))], nil
}

var books = shelf{"Treasure Island", "Moby-Dick", "The Mysterious Island"}

// countedBackend replaces Search, and keeps the other methods.
type countedBackend struct {
	Backend
	counted engine.Engine[string, []string]
}

func (b countedBackend) Search(ctx context.Context, query string) ([]string, error) {
	return b.counted.Search(ctx, query)
}

func ExampleWrap_ownInterface() {
	provider, done := newProvider()
	defer done()
	var backend Backend = books

	counted, err := otelsearch.Wrap(backend.Name(), backend, func(_ string, hits []string) engine.Outcome {
		return engine.Outcome{Results: len(hits)}
	}, otelsearch.WithMeterProvider(provider))
	if err != nil {
		panic(err)
	}
	backend = countedBackend{backend, counted}

	fmt.Println(backend.Search(context.Background(), "Island"))
	// Output:
	// [Treasure Island The Mysterious Island] <nil>
	// shelf: 1 queries, 2 results, 0 rate limited
}

func ExampleWrap_extraParameters() {
	provider, done := newProvider()
	defer done()

	type page struct {
		query      string
		from, size int
	}
	counted, err := otelsearch.Wrap("shelf", engine.Func(func(ctx context.Context, p page) ([]string, error) {
		return books.SearchPage(ctx, p.query, p.from, p.size)
	}), func(_ page, hits []string) engine.Outcome {
		return engine.Outcome{Results: len(hits)}
	}, otelsearch.WithMeterProvider(provider))
	if err != nil {
		panic(err)
	}

	fmt.Println(counted.Search(context.Background(), page{"Island", 1, 10}))
	// Output:
	// [The Mysterious Island] <nil>
	// shelf: 1 queries, 1 results, 0 rate limited
}

type webAPI struct{ url string }

func (api webAPI) Search(ctx context.Context, q engine.Query) (answer engine.Response, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, api.url+"?q="+url.QueryEscape(q.Text), nil)
	if err != nil {
		return answer, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return answer, err
	}
	defer resp.Body.Close()
	if err := engine.CheckResponse(resp); err != nil {
		return answer, err
	}
	err = json.NewDecoder(resp.Body).Decode(&answer)
	return answer, err
}

func ExampleWrap_httpAPIWithRetryAndGuard() {
	provider, done := newProvider()
	defer done()
	var asked atomic.Bool
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !asked.Swap(true) {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, `{"results": [{"title": "Treasure Island", "score": 0.9}]}`)
	}))
	defer upstream.Close()
	api := webAPI{upstream.URL}

	guard, err := overload.New()
	if err != nil {
		panic(err)
	}
	defer guard.Close()
	counted, err := otelsearch.Wrap("web", overload.Wrap(guard, "web", api), engine.Describe,
		otelsearch.WithMeterProvider(provider))
	if err != nil {
		panic(err)
	}
	web := retry.Wrap(counted) // outermost, so that each attempt is one query

	answer, err := web.Search(context.Background(), engine.Query{Text: "island"})
	fmt.Println(len(answer.Results), err)
	// Output:
	// 1 <nil>
	// web: 2 queries, 1 results, 1 rate limited
}

func ExampleNewTransport() {
	provider, done := newProvider()
	defer done()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer upstream.Close()

	client := &http.Client{Transport: otelsearch.NewTransport(http.DefaultTransport)}

	// This adapter, like many, makes a plain error of every failure.
	api := engine.Func(func(ctx context.Context, _ engine.Query) (answer engine.Response, _ error) {
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, upstream.URL, nil)
		resp, err := client.Do(req)
		if err != nil {
			return answer, err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return answer, errors.New("search failed")
		}
		return answer, json.NewDecoder(resp.Body).Decode(&answer)
	})
	web, err := otelsearch.Wrap("web", api, engine.Describe, otelsearch.WithMeterProvider(provider))
	if err != nil {
		panic(err)
	}
	_, err = web.Search(context.Background(), engine.Query{Text: "island"})
	fmt.Println(err)
	// Output:
	// search failed
	// web: 1 queries, 0 results, 1 rate limited
}

func ExampleWithJudge() {
	provider, done := newProvider()
	defer done()
	errOutOfCredit := errors.New("out of credit") // from the engine's own client
	api := engine.Func(func(context.Context, engine.Query) (engine.Response, error) {
		return engine.Response{}, errOutOfCredit
	})

	judge := otelsearch.WithJudge(func(err error) engine.Verdict {
		if errors.Is(err, errOutOfCredit) {
			return engine.Verdict{Reason: engine.ReasonQuota}
		}
		return engine.Judge(err)
	})
	web, err := otelsearch.Wrap("web", api, engine.Describe, judge, otelsearch.WithMeterProvider(provider))
	if err != nil {
		panic(err)
	}
	_, _ = web.Search(context.Background(), engine.Query{Text: "island"})
	// Output: web: 1 queries, 0 results, 1 rate limited
}

func ExampleRecorder() {
	provider, done := newProvider()
	defer done()
	ctx := context.Background()

	recorder, err := otelsearch.NewRecorder("shelf", otelsearch.WithMeterProvider(provider))
	if err != nil {
		panic(err)
	}
	start := time.Now()
	hits, err := books.Search(ctx, "Moby")
	v := engine.Judge(err)
	recorder.Record(ctx, engine.Outcome{Status: v.Status, Reason: v.Reason, Results: len(hits)}, time.Since(start))
	// Output: shelf: 1 queries, 1 results, 0 rate limited
}
