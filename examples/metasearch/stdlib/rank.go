package stdlib

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/otelsearch/otelsearch/engine"
)

const (
	defaultLimit = 10 // results for a query without a limit

	// fameWeight is the part of a score that depends on fame. More of it finds
	// everyday names from vague words, and hides rare ones.
	fameWeight = 0.4
)

// exactNames finds the documents that a query names, in any case.
type exactNames map[string][]int

func newExactNames(docs []Doc) exactNames {
	names := exactNames{}
	for i, d := range docs {
		for _, name := range slices.Compact([]string{strings.ToLower(d.Name()), strings.ToLower(d.Title)}) {
			names[name] = append(names[name], i)
		}
	}
	return names
}

// rank returns the best of the documents that have scores, which are from 0 to 1.
// A document that the query names comes before them all.
func (names exactNames) rank(docs []Doc, scores map[int]float64, q engine.Query) engine.Response {
	typed := strings.Trim(q.Text, " *&()") // as in "*os.File" and "fmt.Printf("
	for _, i := range names[strings.ToLower(typed)] {
		scores[i] = 2
		if docs[i].Name() == typed {
			scores[i] = 4
		}
	}
	for i := range scores {
		scores[i] *= 1 - fameWeight + fameWeight*docs[i].Fame
	}
	order := slices.SortedFunc(maps.Keys(scores), func(a, b int) int {
		return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(len(docs[a].Title), len(docs[b].Title)), cmp.Compare(a, b))
	})
	var response engine.Response
	for _, i := range order[:min(len(order), cmp.Or(q.Limit, defaultLimit))] {
		response.Results = append(response.Results, docs[i].Result(min(scores[i], 1)))
	}
	return response
}
