package stdlib

import (
	"context"
	"strings"
	"unicode"

	"github.com/otelsearch/otelsearch/engine"
)

// Names finds the names that are spelled like a query, by the runs of three
// letters that they share. It is fast and forgives typos, but never reads the text.
type Names struct {
	docs   []Doc
	sizes  []int             // how many trigrams each name has
	having map[trigram][]int // the documents whose names have a trigram
}

type trigram [3]rune

// NewNames indexes the names of docs.
func NewNames(docs []Doc) *Names {
	n := &Names{docs: docs, having: map[trigram][]int{}}
	for i, d := range docs {
		grams := trigrams(d.Name())
		n.sizes = append(n.sizes, len(grams))
		for gram := range grams {
			n.having[gram] = append(n.having[gram], i)
		}
	}
	return n
}

// Search scores names from 0 to 1, by Dice's coefficient.
func (n *Names) Search(_ context.Context, q engine.Query) (engine.Response, error) {
	const leastScore = 0.35
	grams, shared := trigrams(q.Text), make([]uint16, len(n.docs))
	for gram := range grams {
		for _, i := range n.having[gram] {
			shared[i]++
		}
	}
	var hits []engine.Result
	for i, count := range shared {
		if score := 2 * float64(count) / float64(len(grams)+n.sizes[i]); score >= leastScore {
			hits = append(hits, n.docs[i].Result(score))
		}
	}
	return best(hits, q), nil
}

// trigrams ignores case, spaces and punctuation, so "read file" is "ReadFile".
func trigrams(s string) map[trigram]bool {
	grams := map[trigram]bool{}
	var gram trigram
	for _, r := range strings.ToLower(s) {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			gram = trigram{gram[1], gram[2], r}
			grams[gram] = true
		}
	}
	return grams
}
