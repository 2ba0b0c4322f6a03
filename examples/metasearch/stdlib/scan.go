package stdlib

import (
	"context"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"

	"github.com/otelsearch/otelsearch/engine"
)

// A Scan has no index. It takes each word of a query as a regular expression,
// and reads every document to find those that match them all, in any case. Its
// cost depends on the query: from a millisecond to many seconds.
type Scan struct {
	docs  []Doc
	lower []string // each document's title and text
}

// NewScan returns a Scan of docs.
func NewScan(docs []Doc) *Scan {
	s := &Scan{docs: docs}
	for _, d := range docs {
		s.lower = append(s.lower, strings.ToLower(d.Title+"\n"+d.Text))
	}
	return s
}

// Search fails if a word is not a valid expression.
func (s *Scan) Search(ctx context.Context, q engine.Query) (engine.Response, error) {
	var patterns []*regexp.Regexp
	for word := range strings.FieldsSeq(q.Text) {
		pattern, err := compileLower(word)
		if err != nil {
			return engine.Response{}, err
		}
		patterns = append(patterns, pattern)
	}
	var hits []engine.Result
	for i, text := range s.lower {
		if err := ctx.Err(); err != nil {
			return engine.Response{}, err
		}
		if score := earliness(patterns, text, len(s.docs[i].Title)); score > 0 {
			hits = append(hits, s.docs[i].Result(score))
		}
	}
	return best(hits, q), nil
}

// earliness is 1 if every pattern matches in the title, less the further into
// the text they match, and 0 if one does not.
func earliness(patterns []*regexp.Regexp, text string, titleLen int) (score float64) {
	const halfway = 40 // bytes
	for _, pattern := range patterns {
		at := pattern.FindStringIndex(text)
		if at == nil {
			return 0
		}
		score += halfway / float64(halfway+max(at[1]-titleLen, 0)) / float64(len(patterns))
	}
	return score
}

// compileLower compiles an expression for text in lower case. With (?i) instead,
// package regexp could not skip ahead to a literal prefix.
func compileLower(expr string) (*regexp.Regexp, error) {
	tree, err := syntax.Parse(expr, syntax.Perl&^syntax.OneLine|syntax.FoldCase)
	if err != nil {
		return nil, err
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
