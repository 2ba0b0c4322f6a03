package main

import (
	"errors"
	"net/url"
	"strings"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/examples/metasearch/stdlib"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/quality"
)

// An answer is what the page and the JSON show of a search.
type answer struct {
	Query    string             `json:"query"`
	Results  []hit              `json:"results"`
	Partial  bool               `json:"partial"` // some engines failed
	Failures []failure          `json:"failures"`
	Weights  map[string]float64 `json:"weights"`
	Faults   map[string]string  `json:"faults"` // by engine; a low weight alone is none
}

type hit struct {
	Title     string   `json:"title"`
	URL       string   `json:"url"`
	Link      string   `json:"link"` // leads to URL, and counts as a choice
	Signature string   `json:"signature"`
	Snippet   string   `json:"snippet"`
	Score     float64  `json:"score"`
	Engines   []string `json:"engines"` // those that found it
}

type failure struct {
	Engine string        `json:"engine"`
	Status engine.Status `json:"status"`
	Reason string        `json:"reason"`
}

func (s *server) newAnswer(query string, found fanout.Answer) answer {
	a := answer{
		Query: query, Results: []hit{}, Partial: len(found.Missing) > 0, Failures: []failure{},
		Weights: map[string]float64{}, Faults: map[string]string{},
	}
	for _, h := range found.Hits {
		signature, synopsis, _ := strings.Cut(h.Snippet, "\n")
		link := "/open?" + url.Values{"doc": {strings.TrimPrefix(h.URL, stdlib.Site)}, "token": {h.Token}}.Encode()
		a.Results = append(a.Results, hit{h.Title, h.URL, link, signature, synopsis, h.Score, h.Engines})
	}
	for _, m := range found.Missing {
		a.Failures = append(a.Failures, failure{m.Engine, m.Status, explain(m)})
	}
	for _, name := range s.engines {
		a.Weights[name] = s.kit.Weight(name)
		switch e, _ := s.kit.Watcher().Snapshot().Engine(name); {
		case e.Gate.Suspension != nil:
			a.Faults[name] = "suspended"
		case e.Report.State == quality.Degraded:
			a.Faults[name] = "degraded"
		}
	}
	return a
}

// explain says in plain words why an engine is missing.
func explain(m fanout.Missing) string {
	refusal, refused := errors.AsType[*engine.RefusedError](m.Err)
	switch {
	case refused && refusal.Cause == engine.CauseSuspended:
		return "it keeps failing, and is suspended"
	case m.Status == engine.StatusShed:
		return "the server is too busy for it"
	case m.Status == engine.StatusTimeout:
		return "it took too long"
	default:
		return m.Err.Error()
	}
}
