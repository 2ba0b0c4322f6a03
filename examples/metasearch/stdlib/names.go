package stdlib

import (
	"context"
	"strings"
	"unicode"

	"github.com/otelsearch/otelsearch/engine"
)

// Names finds the names that are spelled like a query. It forgives typos, but
// never reads the text.
type Names struct {
	docs      []Doc
	exact     exactNames
	spellings []spelling
}

// A spelling is one way to write a document's name, such as "Do", "Client.Do" or
// "http.Client.Do".
type spelling struct {
	letters []rune
	doc     int
}

// NewNames indexes the names of docs.
func NewNames(docs []Doc) *Names {
	n := &Names{docs: docs, exact: newExactNames(docs)}
	for i, d := range docs {
		for name, more := d.Name(), true; more; _, name, more = strings.Cut(name, ".") {
			n.spellings = append(n.spellings, spelling{letters(name), i})
		}
	}
	return n
}

// Search allows one typo for every four letters. Each halves the score, so that
// fame only orders names that are equally near.
func (n *Names) Search(_ context.Context, q engine.Query) (engine.Response, error) {
	typed := letters(q.Text)
	allowed := len(typed) / 4
	scores := map[int]float64{}
	for _, s := range n.spellings {
		if len(s.letters) < len(typed)-allowed || len(s.letters) > len(typed)+allowed {
			continue
		}
		if count := typos(typed, s.letters, allowed); count <= allowed {
			scores[s.doc] = max(scores[s.doc], 1/float64(int(1)<<count))
		}
	}
	return n.exact.rank(n.docs, scores, q), nil
}

// letters ignores case, spaces and punctuation, so "read file" is "ReadFile".
func letters(s string) []rune {
	return []rune(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, s))
}

// typos returns how many letters must be added, dropped, replaced or swapped
// with a neighbour to turn a into b. It gives up once that is more than limit.
func typos(a, b []rune, limit int) int {
	var buffers [3][64]int // enough for most names, which then need no allocation
	older, old, row := buffers[0][:0], buffers[1][:0], buffers[2][:0]
	for j := range len(b) + 1 {
		row = append(row, j)
	}
	for i := range a {
		older, old, row = old, row, older[:0]
		row = append(row, i+1)
		least := i + 1
		for j := range b {
			n := min(old[j], old[j+1], row[j]) + 1
			if a[i] == b[j] {
				n = old[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				n = min(n, older[j-1]+1)
			}
			row, least = append(row, n), min(least, n)
		}
		if least > limit {
			return least
		}
	}
	return row[len(b)]
}
