package engine

import "github.com/otelsearch/otelsearch/engine/internal/topic"

// topResults is how many results [OffTopic] reads.
const topResults = 10

// OffTopic reports whether the top ten of n results cover too little of the
// query: under a third of its words, or only its first. It calls result(i) for
// as few of them as it can, best first, and reads the Title, Snippet and URL;
// put a result's own text in any of them.
//
// Words match in any case, with or without accents, and written together or
// apart. They count for less with another ending, a typing mistake, or as part of
// a compound. A word that only one result in ten mentions counts half, and less
// outside its title. Chinese, Thai and other scripts without spaces match by runs
// of two to four characters. Stop words, search operators and a link's parameters
// do not count.
//
// It reports false when there is nothing to compare: no results, no text in
// them, or no word in the query. It reads 32 words of the query and the first
// 1,024 bytes of each field, and does not allocate.
func OffTopic(query string, n int, result func(i int) Result) bool {
	if n = min(n, topResults); n <= 0 {
		return false
	}
	var c topic.Coverage
	if !c.Start(query, n) {
		return false
	}
	hasText := false
	for i := range n {
		r := result(i)
		if c.Read(r.Title, r.Snippet, r.URL) {
			return false
		}
		// A URL may vouch for a result, but is often only an id.
		hasText = hasText || r.Title != "" || r.Snippet != ""
	}
	return hasText
}
