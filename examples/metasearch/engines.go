package main

import (
	"context"

	"github.com/blevesearch/bleve/v2"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/examples/metasearch/stdlib"
	"github.com/otelsearch/otelsearch/fallback"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/kit"
	"github.com/otelsearch/otelsearch/overload"
)

// The engines' names, in stats and in answers.
const (
	bleveName  = "bleve"
	namesName  = "names"
	regexpName = "regexp"
	remoteName = "remote" // only the demo has it
)

type textEngine = engine.Engine[engine.Query, engine.Response]

func newEngines(docs []stdlib.Doc) (map[string]textEngine, error) {
	index, err := stdlib.NewBleve(docs)
	return map[string]textEngine{bleveName: reportingBytes(index), namesName: stdlib.NewNames(docs), regexpName: stdlib.NewScan(docs)}, err
}

// newGroup counts every call to the engines, suspends those that fail, lets the guard
// cancel a costly search, and merges the answers by weight.
func newGroup(k *kit.Kit, engines map[string]textEngine, weight func(engine string) float64) (*fanout.Group, error) {
	wrapped := map[string]textEngine{}
	for name, e := range engines {
		counted, err := kit.Wrap(k, name, e, engine.Describe)
		if err != nil {
			return nil, err
		}
		wrapped[name] = counted
	}
	wrapped[regexpName] = checkingPatterns(wrapped[regexpName])
	if remote := wrapped[remoteName]; remote != nil {
		// Both search the same index, so side by side they would vote twice.
		chain, err := fallback.New([]textEngine{remote, wrapped[bleveName]})
		if err != nil {
			return nil, err
		}
		wrapped[bleveName] = chain
		delete(wrapped, remoteName)
	}
	// A pattern can rightly take seconds, so no engine is cut off before the timeout.
	return fanout.New(wrapped, fanout.WithWeights(weight), fanout.WithTimeout(searchTimeout), fanout.WithMinWait(searchTimeout))
}

// checkingPatterns goes outside Wrap. A user's bad pattern then never becomes a
// call, and so cannot count against the engine.
func checkingPatterns(next textEngine) textEngine {
	return engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
		if err := stdlib.CheckPatterns(q.Text); err != nil {
			return engine.Response{}, engine.WithReason(err, engine.ReasonBadRequest)
		}
		return next.Search(ctx, q)
	})
}

// reportingBytes tells the guard how much memory Bleve expects each search to
// take. The guard releases it when the search ends.
func reportingBytes(index textEngine) textEngine {
	return engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
		onStart := bleve.SearchQueryStartCallbackFn(func(size uint64) error {
			overload.AddBytes(ctx, int64(size))
			return nil
		})
		return index.Search(context.WithValue(ctx, bleve.SearchQueryStartCallbackKey, onStart), q)
	})
}
