package main

import (
	"context"
	"errors"

	"github.com/blevesearch/bleve/v2"
	"github.com/blevesearch/bleve/v2/search/query"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/examples/metasearch/stdlib"
	"github.com/otelsearch/otelsearch/overload"
)

// The engines' names, in stats and in answers.
const (
	bleveName  = "bleve"
	namesName  = "names"
	regexpName = "regexp"
)

var engineNames = []string{bleveName, namesName, regexpName}

type (
	textEngine  = engine.Engine[engine.Query, engine.Response]
	bleveEngine = engine.Engine[*bleve.SearchRequest, *bleve.SearchResult]
)

// backends are the engines as they come, each in its own types.
type backends struct {
	docs          []stdlib.Doc
	bleve         bleveEngine
	names, regexp textEngine
}

func loadBackends() (backends, error) {
	docs, err := stdlib.Load()
	if err != nil {
		return backends{}, err
	}
	index, err := stdlib.NewBleve(docs)
	if err != nil {
		return backends{}, err
	}
	return backends{docs: docs, bleve: reportingBytes(index), names: stdlib.NewNames(docs), regexp: stdlib.NewScan(docs)}, nil
}

// instrumented returns the engines by name, counted and guarded.
func (b backends) instrumented(guard *overload.Guard) (map[string]textEngine, error) {
	var errBleve, errNames, errRegexp error
	b.bleve, errBleve = instrument(guard, bleveName, b.bleve, describeBleve)
	b.names, errNames = instrument(guard, namesName, b.names, engine.Describe)
	b.regexp, errRegexp = instrument(guard, regexpName, b.regexp, engine.Describe)
	return b.byName(), errors.Join(errBleve, errNames, errRegexp)
}

// byName gives the engines one type, so that they can be asked alike.
func (b backends) byName() map[string]textEngine {
	bleveText := engine.Func(func(ctx context.Context, q engine.Query) (response engine.Response, _ error) {
		res, err := b.bleve.Search(ctx, stdlib.BleveRequest(q))
		if err != nil {
			return response, err
		}
		for _, hit := range res.Hits {
			response.Results = append(response.Results, stdlib.BleveResult(hit))
		}
		return response, nil
	})
	return map[string]textEngine{bleveName: bleveText, namesName: b.names, regexpName: b.regexp}
}

// reportingBytes tells the guard how much memory Bleve expects each search to
// take. The guard releases it when the search ends.
func reportingBytes(index bleve.Index) bleveEngine {
	return engine.Func(func(ctx context.Context, req *bleve.SearchRequest) (*bleve.SearchResult, error) {
		onStart := bleve.SearchQueryStartCallbackFn(func(size uint64) error {
			overload.AddBytes(ctx, int64(size))
			return nil
		})
		return index.SearchInContext(context.WithValue(ctx, bleve.SearchQueryStartCallbackKey, onStart), req)
	})
}

// describeBleve is all that an engine with types of its own needs.
func describeBleve(req *bleve.SearchRequest, res *bleve.SearchResult) engine.Outcome {
	outcome := engine.Outcome{Results: len(res.Hits), Partial: res.Status.Failed > 0}
	for _, hit := range res.Hits {
		outcome.AvgScore += hit.Score / float64(len(res.Hits))
	}
	if match, ok := req.Query.(*query.MatchQuery); ok {
		outcome.OffTopic = engine.OffTopic(match.Match, len(res.Hits), func(i int) engine.Result {
			return stdlib.BleveResult(res.Hits[i])
		})
	}
	return outcome
}
