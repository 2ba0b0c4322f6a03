package stdlib

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/blevesearch/bleve/v2"
	"github.com/blevesearch/bleve/v2/analysis/lang/en"
	"github.com/blevesearch/bleve/v2/index/scorch"
	"github.com/blevesearch/bleve/v2/search"
	"github.com/blevesearch/bleve/v2/search/query"

	"github.com/otelsearch/otelsearch/engine"
)

const (
	field = "words" // the index's only one

	nameWeight, synopsisWeight = 3, 2 // how often their words are indexed, against once for the text
	candidates                 = 20   // times as many hits as were asked for are ranked again
)

// Bleve is a full-text index in memory, with English stemming and BM25 ranking.
type Bleve struct {
	docs  []Doc
	exact exactNames
	known map[string]bool // the words of all documents, in lower case
	index bleve.Index
	stats *search.BM25Stats
}

// NewBleve indexes docs.
func NewBleve(docs []Doc) (*Bleve, error) {
	searched := bleve.NewTextFieldMapping()
	searched.Store, searched.IncludeInAll, searched.IncludeTermVectors, searched.DocValues = false, false, false, false
	mapping := bleve.NewIndexMapping()
	mapping.DefaultAnalyzer, mapping.DefaultField, mapping.ScoringModel = en.AnalyzerName, field, "bm25"
	mapping.DefaultMapping.AddFieldMappingsAt(field, searched)
	index, err := bleve.NewUsing("", mapping, scorch.Name, scorch.Name, nil)
	if err != nil {
		return nil, err
	}

	batch, known, length := index.NewBatch(), map[string]bool{}, 0
	for i, d := range docs {
		words := wordsOf(d)
		for word := range wordsIn(words) {
			known[word] = true
			length++
		}
		if err := batch.Index(strconv.Itoa(i), map[string]string{field: words}); err != nil {
			return nil, err
		}
	}
	// Left alone, Bleve takes the number of distinct words for the length of all
	// documents together, and then punishes every long one.
	stats := &search.BM25Stats{DocCount: float64(len(docs)), FieldCardinality: map[string]int{field: length}}
	return &Bleve{docs, newExactNames(docs), known, index, stats}, index.Batch(batch)
}

// wordsOf returns the words that find d. "os.ReadFile" is found by "ReadFile"
// and by "read file", and "os.Remove" by "delete".
func wordsOf(d Doc) string {
	const maxText = 400 // bytes; the rest of a long text is about special cases
	name := splitName(d.Title) + " "
	words := d.Title + " " + strings.Repeat(name, nameWeight) + strings.Repeat(d.Synopsis+" ", synopsisWeight) +
		synonymsOf(name+d.Synopsis) + d.Signature + " " + d.Text[:min(len(d.Text), maxText)]
	return strings.ReplaceAll(words, ".", " ") // "http.Get" is one word to Bleve
}

// query asks for any word of text, and takes one that no document has for a typo.
func (b *Bleve) query(text string) query.Query {
	words := bleve.NewDisjunctionQuery()
	for word := range wordsIn(text) {
		// Bleve makes a token of each Chinese or Japanese character, and a token of
		// one character is one edit from any other. So only long tokens are fuzzy.
		for _, token := range english.Analyze([]byte(word)) {
			typed := word[token.Start:token.End]
			match := bleve.NewMatchQuery(typed)
			if !b.known[typed] && utf8.RuneCountInString(typed) > 3 {
				match.SetFuzziness(1)
			}
			words.AddQuery(match)
		}
	}
	return words
}

// Search finds the documents that have words of q.
func (b *Bleve) Search(ctx context.Context, q engine.Query) (engine.Response, error) {
	request := bleve.NewSearchRequestOptions(b.query(q.Text), candidates*cmp.Or(q.Limit, defaultLimit), 0, false)
	request.SortBy([]string{"-_score", "_id"}) // or ties would fall differently after each start
	found, err := b.index.SearchInContext(context.WithValue(ctx, search.BM25StatsKey, b.stats), request)
	if err != nil {
		return engine.Response{}, err
	}
	scores, asked := map[int]float64{}, stems(q.Text+" "+synonymsOf(q.Text))
	for _, hit := range found.Hits {
		i, _ := strconv.Atoi(hit.ID)
		scores[i] = math.Sqrt(hit.Score/found.MaxScore) * fit(b.docs[i], asked)
	}
	return b.exact.rank(b.docs, scores, q), nil
}

// fit is from 0 to 1, and says how much of d's name the query accounts for. BM25
// asks only the reverse, and so likes "ReadFile" no more than "ReadFileHeader".
func fit(d Doc, asked []string) float64 {
	const unnamed, notAFunc = 0.4, 0.8 // the fit if no word is asked for, and since requests are mostly to do something
	var named float64
	name := stems(splitName(d.Name()))
	for _, word := range name {
		if slices.Contains(asked, word) {
			named++
		} else if slices.ContainsFunc(asked, func(part string) bool { return len(part) > 2 && strings.Contains(word, part) }) {
			named += 0.6 // as "dir" is most of "Mkdir"
		}
	}
	fit := unnamed + (1-unnamed)*named/float64(max(len(name), 1))
	if !strings.HasPrefix(d.Signature, "func") {
		fit *= notAFunc
	}
	return fit
}

var english = bleve.NewIndexMapping().AnalyzerNamed(en.AnalyzerName)

// stems returns the stems of text's words, without the commonest words.
func stems(text string) (stems []string) {
	for _, token := range english.Analyze([]byte(strings.ReplaceAll(text, ".", " "))) {
		stems = append(stems, string(token.Term))
	}
	return stems
}
