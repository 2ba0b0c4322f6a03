package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

const (
	pageSize      = 10 // results asked of each engine, and in an answer
	searchTimeout = 5 * time.Second

	// rankOffset is the k of reciprocal rank fusion: the higher, the more that
	// agreement between engines counts for, against a first place in one.
	rankOffset = 10
)

// An answer is what the engines found between them.
type answer struct {
	Query    string             `json:"query"`
	Results  []hit              `json:"results"`
	Partial  bool               `json:"partial"` // some engines failed
	Failures []failure          `json:"failures"`
	Weights  map[string]float64 `json:"weights"`
}

type hit struct {
	Title   string   `json:"title"`
	URL     string   `json:"url"`
	Snippet string   `json:"snippet"`
	Score   float64  `json:"score"`
	Engines []string `json:"engines"` // those that found it
}

type failure struct {
	Engine string `json:"engine"`
	Status string `json:"status"`
	Reason string `json:"reason"`
	err    error
}

// A reply is one engine's part of an answer.
type reply struct {
	engine  string
	results []engine.Result
	err     error
}

// ask asks all the engines at once. One that fails does not stop the others.
func ask(ctx context.Context, engines map[string]textEngine, text string) []reply {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	replies := make([]reply, len(engines))
	var wg sync.WaitGroup
	for i, name := range slices.Sorted(maps.Keys(engines)) {
		wg.Go(func() {
			response, err := engines[name].Search(ctx, engine.Query{Text: text, Limit: pageSize})
			replies[i] = reply{name, response.Results, err}
		})
	}
	wg.Wait()
	return replies
}

// fuse merges replies by weighted reciprocal rank: an engine gives each of its
// results a vote of weight / (rankOffset + rank).
func fuse(query string, replies []reply, weights map[string]float64) answer {
	a := answer{Query: query, Results: []hit{}, Failures: []failure{}, Weights: weights}
	for _, r := range replies {
		if r.err != nil {
			a.Partial = true
			a.Failures = append(a.Failures, failure{r.engine, engine.Classify(r.err).String(), r.err.Error(), r.err})
			continue
		}
		for rank, result := range r.results {
			i := slices.IndexFunc(a.Results, func(h hit) bool { return h.URL == result.URL })
			if i < 0 {
				i = len(a.Results)
				a.Results = append(a.Results, hit{Title: result.Title, URL: result.URL, Snippet: result.Snippet})
			}
			a.Results[i].Score += weights[r.engine] / float64(rankOffset+1+rank)
			a.Results[i].Engines = append(a.Results[i].Engines, r.engine)
		}
	}
	slices.SortStableFunc(a.Results, func(a, b hit) int { return cmp.Compare(b.Score, a.Score) })
	a.Results = a.Results[:min(len(a.Results), pageSize)]
	return a
}
