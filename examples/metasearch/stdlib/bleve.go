package stdlib

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/blevesearch/bleve/v2"
	"github.com/blevesearch/bleve/v2/analysis/lang/en"
	"github.com/blevesearch/bleve/v2/index/scorch"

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
	mapping.DefaultMapping.AddFieldMappingsAt("text", stored)
	index, err := bleve.NewUsing("", mapping, scorch.Name, scorch.Name, nil)
	if err != nil {
		return nil, err
	}

	batch := index.NewBatch()
	for _, d := range docs {
		// The title counts twice, and "ReadFile" is found by "read file" too.
		words := undot(d.Title + " " + hump.ReplaceAllString(d.Title, "$1 $2") + " " + d.Text)
		if err := batch.Index(d.URL, map[string]string{"words": words, "title": d.Title, "text": d.Text}); err != nil {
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
	req := bleve.NewSearchRequestOptions(bleve.NewMatchQuery(undot(q.Text)), cmp.Or(q.Limit, defaultLimit), 0, false)
	req.Fields = []string{"title", "text"}
	return req
}

// BleveResponse converts the answer to a [BleveRequest].
func BleveResponse(res *bleve.SearchResult) engine.Response {
	response := engine.Response{Partial: res.Status.Failed > 0}
	for _, hit := range res.Hits {
		title, _ := hit.Fields["title"].(string)
		text, _ := hit.Fields["text"].(string)
		response.Results = append(response.Results, Doc{Title: title, URL: hit.ID, Text: text}.Result(hit.Score))
	}
	return response
}
