package main

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/alicebob/miniredis/v2"
	"github.com/blevesearch/bleve/v2"
	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/examples/metasearch/stdlib"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/overload"
	"github.com/otelsearch/otelsearch/stats"
)

func TestFusionRanksByWeightedAgreement(t *testing.T) {
	replies := []reply{
		{engine: "a", results: []engine.Result{{URL: "first of a"}, {URL: "second of both"}}},
		{engine: "b", results: []engine.Result{{URL: "first of b"}, {URL: "second of both"}}},
		{engine: "c", results: []engine.Result{{URL: "failed"}}, err: errors.New("broken")},
	}
	for _, c := range []struct {
		weights map[string]float64
		want    []string
	}{
		{map[string]float64{"a": 1, "b": 1, "c": 1}, []string{"second of both", "first of a", "first of b"}},
		{map[string]float64{"a": 0.01, "b": 1, "c": 1}, []string{"first of b", "second of both", "first of a"}},
	} {
		if got := urls(fuse("", replies, c.weights)); !slices.Equal(got, c.want) {
			t.Errorf("with %v: got %q, want %q", c.weights, got, c.want)
		}
	}
}

func urls(a answer) (urls []string) {
	for _, h := range a.Results {
		urls = append(urls, h.URL)
	}
	return urls
}

// A knownItem is a search for one document.
type knownItem struct{ query, url string }

// knownItems takes turns at three ways to remember a document: by its name, by
// its name with a letter missing, and by a few words of its text.
func knownItems(docs []stdlib.Doc, rng *rand.Rand, n int) (items []knownItem) {
	for len(items) < n {
		d := docs[rng.IntN(len(docs))]
		query := d.Name()
		switch len(items) % 3 {
		case 1:
			i := rng.IntN(len(query))
			query = query[:i] + query[i+1:]
		case 2:
			words := strings.FieldsFunc(d.Text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
			i := rng.IntN(min(len(words), 12))
			query = strings.Join(words[i:min(i+5, len(words))], " ")
		}
		items = append(items, knownItem{query, d.URL})
	}
	return items
}

// broken returns b with one engine turned to garbage.
func broken(b backends, name string) backends {
	switch healthy := b.bleve; name {
	case namesName:
		b.names = scrambled(b.names, b.docs)
	case regexpName:
		b.regexp = scrambled(b.regexp, b.docs)
	case bleveName:
		b.bleve = engine.Func(func(ctx context.Context, req *bleve.SearchRequest) (*bleve.SearchResult, error) {
			res := must(healthy.Search(ctx, req))
			for _, hit := range res.Hits {
				d := wrongDoc(b.docs, hit.ID)
				hit.ID, hit.Fields["title"], hit.Fields["snippet"] = d.URL, d.Title, d.Snippet
			}
			return res, nil
		})
	}
	return b
}

// record makes searches as a run of the server would, and flushes their stats.
func record(t *testing.T, b backends, valkeyURL string, items []knownItem) {
	daily := must(exporter.New(exporter.WithURL(valkeyURL), exporter.WithLogger(slog.New(slog.DiscardHandler))))
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(daily)))
	otel.SetMeterProvider(provider)
	guard := must(overload.New(overload.WithMode(overload.Disabled)))
	defer guard.Close()
	engines := must(b.instrumented(guard))
	for _, item := range items {
		ask(t.Context(), engines, item.query)
	}
	if err := provider.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
}

// Nothing here is simulated but the clock. The engines answer for ten days, their
// stats go through the exporter to the store, and the weights come back as in the
// server. Run it with -v for the figures.
func TestWeightsHelpWhenAnEngineTurnsToGarbage(t *testing.T) {
	const healthyDays, searchesPerDay, judged = 9, 60, 300
	healthy := must(sharedBackends())
	rng := rand.New(rand.NewPCG(1, 2))
	neutral := newCalibrator(nil).weights()

	history := miniredis.RunT(t)
	addr := history.Addr()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(12 * time.Hour)
		for range healthyDays {
			record(t, healthy, addr, knownItems(healthy.docs, rng, searchesPerDay))
			time.Sleep(24 * time.Hour)
		}
		past := history.Keys()
		today, unseen := knownItems(healthy.docs, rng, searchesPerDay), knownItems(healthy.docs, rng, judged)

		for _, name := range append([]string{"none"}, engineNames...) {
			for _, key := range history.Keys() { // each fault has the last day to itself
				if !slices.Contains(past, key) {
					history.Del(key)
				}
			}
			b := broken(healthy, name)
			record(t, b, addr, today)
			time.Sleep(time.Minute)
			reader := must(stats.NewReader(stats.WithURL(addr)))
			c := newCalibrator(reader)
			err := c.refresh(t.Context())
			reader.Close()
			if err != nil {
				t.Fatal(err)
			}

			var unweighted, weighted float64 // mean reciprocal rank
			for _, item := range unseen {
				replies := ask(t.Context(), b.byName(), item.query)
				unweighted += reciprocalRank(fuse("", replies, neutral), item) / judged
				weighted += reciprocalRank(fuse("", replies, c.weights()), item) / judged
			}
			t.Logf("garbage from %-6s  unweighted %.3f  weighted %.3f  weights %v", name, unweighted, weighted, c.weights())
			if name == "none" && weighted < unweighted || name != "none" && weighted <= unweighted {
				t.Errorf("garbage from %s: the weights did not help", name)
			}
		}
	})
}

func reciprocalRank(a answer, item knownItem) float64 {
	if i := slices.Index(urls(a), item.url); i >= 0 {
		return 1 / float64(i+1)
	}
	return 0
}
