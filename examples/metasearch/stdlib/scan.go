package stdlib

import (
	"context"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"

	"github.com/otelsearch/otelsearch/engine"
)

const maxInstructions = 2000 // in one compiled expression

// A Scan has no index. It takes each word of a query as a regular expression,
// and reads every document to find those that match them all, in any case. Its
// cost depends on the query: from a millisecond to many seconds.
type Scan struct {
	docs  []Doc
	exact exactNames
	lower []string // each document's title and text
}

// NewScan returns a Scan of docs.
func NewScan(docs []Doc) *Scan {
	s := &Scan{docs: docs, exact: newExactNames(docs)}
	for _, d := range docs {
		s.lower = append(s.lower, strings.ToLower(d.Title+"\n"+d.Text))
	}
	return s
}

// Search scores a document 1 if every word matches in its title, and less the
// further into its text they match. It fails if a word is no valid expression.
func (s *Scan) Search(ctx context.Context, q engine.Query) (engine.Response, error) {
	const halfway = 40 // bytes into the text
	const early = 0.85
	words, scores := strings.Fields(q.Text), make([]float64, len(s.docs))
	for n, word := range words {
		pattern, err := compileLower(word)
		if err != nil {
			return engine.Response{}, err
		}
		for i, text := range s.lower {
			if n > 0 && scores[i] == 0 { // an earlier word did not match
				continue
			}
			if err := ctx.Err(); err != nil {
				return engine.Response{}, err
			}
			if at := pattern.FindStringIndex(text); at != nil {
				scores[i] += halfway / float64(halfway+max(at[1]-len(s.docs[i].Title), 0))
			} else {
				scores[i] = 0
			}
		}
	}
	hits := map[int]float64{}
	for i, score := range scores {
		// Any long text has a few common words somewhere, so several must match early.
		if score /= float64(len(words)); score > early || score > 0 && len(words) == 1 {
			hits[i] = score
		}
	}
	return s.exact.rank(s.docs, hits, q), nil
}

// CheckPatterns returns the error that a Scan would give for a query's text.
func CheckPatterns(text string) error {
	for word := range strings.FieldsSeq(text) {
		if _, err := compileLower(word); err != nil {
			return err
		}
	}
	return nil
}

// compileLower compiles an expression for text in lower case. With (?i) instead,
// package regexp could not skip ahead to a literal prefix.
func compileLower(expr string) (*regexp.Regexp, error) {
	tree, err := syntax.Parse(expr, syntax.Perl&^syntax.OneLine|syntax.FoldCase)
	if err != nil {
		return nil, err
	}
	// A search can be cancelled only between documents, so none may take long.
	if prog, err := syntax.Compile(tree.Simplify()); err != nil || len(prog.Inst) > maxInstructions {
		return nil, fmt.Errorf("the expression %#q repeats too much", expr)
	}
	lowerLiterals(tree)
	return regexp.Compile(tree.String())
}

func lowerLiterals(tree *syntax.Regexp) {
	if tree.Op == syntax.OpLiteral {
		tree.Flags &^= syntax.FoldCase
		for i, r := range tree.Rune {
			tree.Rune[i] = unicode.ToLower(r)
		}
	}
	for _, sub := range tree.Sub {
		lowerLiterals(sub)
	}
}
