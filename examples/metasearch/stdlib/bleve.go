package stdlib

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/blevesearch/bleve/v2"
	"github.com/blevesearch/bleve/v2/analysis/lang/en"
	"github.com/blevesearch/bleve/v2/index/scorch"
	"github.com/blevesearch/bleve/v2/search"

	"github.com/otelsearch/otelsearch/engine"
)

// NewBleve returns a full-text index of docs, in memory, with English stemming
// and BM25 ranking. Ask it with [BleveRequest].
func NewBleve(docs []Doc) (bleve.Index, error) {
	searched, stored := bleve.NewTextFieldMapping(), bleve.NewTextFieldMapping()
	searched.Store, searched.IncludeInAll, searched.IncludeTermVectors, searched.DocValues = false, false, false, false
	stored.Index, stored.IncludeInAll, stored.IncludeTermVectors, stored.DocValues = false, false, false, false

	mapping := bleve.NewIndexMapping()
	mapping.DefaultAnalyzer, mapping.DefaultField, mapping.ScoringModel = en.AnalyzerName, "words", "bm25"
	mapping.DefaultMapping.AddFieldMappingsAt("words", searched)
	mapping.DefaultMapping.AddFieldMappingsAt("title", stored)
	mapping.DefaultMapping.AddFieldMappingsAt("snippet", stored)
	index, err := bleve.NewUsing("", mapping, scorch.Name, scorch.Name, nil)
	if err != nil {
		return nil, err
	}

	batch := index.NewBatch()
	for _, d := range docs {
		// "os.ReadFile" is found by that, by "ReadFile" and by "read file".
		words := d.Name() + " " + undot(d.Title+" "+hump.ReplaceAllString(d.Title, "$1 $2")+" "+d.Text)
		if err := batch.Index(d.URL, map[string]string{"words": words, "title": d.Title, "snippet": d.Snippet}); err != nil {
			return nil, err
		}
	}
	return index, index.Batch(batch)
}

var hump = regexp.MustCompile(`([a-z0-9])([A-Z])`)

// undot splits "http.Get", which is one word to Bleve.
func undot(s string) string { return strings.ReplaceAll(s, ".", " ") }

// BleveRequest asks for documents that have any word of q.
func BleveRequest(q engine.Query) *bleve.SearchRequest {
	words := q.Text
	if strings.Contains(words, ".") {
		words += " " + undot(words)
	}
	req := bleve.NewSearchRequestOptions(bleve.NewMatchQuery(words), cmp.Or(q.Limit, defaultLimit), 0, false)
	req.Fields = []string{"title", "snippet"}
	req.SortBy([]string{"-_score", "_id"}) // or ties would fall differently after each start
	return req
}

// BleveResult converts a hit of a [BleveRequest].
func BleveResult(hit *search.DocumentMatch) engine.Result {
	title, _ := hit.Fields["title"].(string)
	snippet, _ := hit.Fields["snippet"].(string)
	return engine.Result{URL: hit.ID, Title: title, Snippet: snippet, Score: hit.Score}
}
