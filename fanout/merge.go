package fanout

import (
	"cmp"
	"slices"
	"strings"

	"github.com/otelsearch/otelsearch/engine"
)

// rankOffset is the k of reciprocal rank fusion, in which a vote is worth
// weight / (k + rank). The higher it is, the more that being found by several
// engines counts against a first place in one, and the more that a small gap in
// weight reorders. Without weights, the usual 60 ranks no better than this.
const rankOffset = 5

// A list is one engine's part in a search.
type list[T any] struct {
	voter   *member  // who answered
	items   []T      // best first
	missing *Missing // nil if the engine answered
	partial bool
}

// A page is what will become one hit.
type page struct {
	score float64
	votes []vote // in order of list
	order int    // in which the pages were first seen
}

// A vote is one engine's having returned a page.
type vote struct {
	list, item int // where the result is
	rank       int // from 1, not counting the engine's repeats
	worth      float64
}

// merge fuses the lists of the engines that answered into at most limit hits. If no
// engine is missing, it also counts how far they agree.
func (g *GroupOf[Q, T]) merge(lists []list[T], limit int) []HitOf[T] {
	voters := make([]*member, len(lists))
	for i, l := range lists {
		voters[i] = l.voter
	}
	pages := g.tally(lists)
	agreements, overlap := compare(pages, len(lists))
	if len(lists) == len(g.asked) {
		countAgreement(voters, agreements)
	}
	// Ties go to the page seen first, so the order does not depend on which engine
	// answered first.
	slices.SortFunc(pages, func(a, b page) int {
		if a.score == b.score {
			return a.order - b.order
		}
		return cmp.Compare(b.score, a.score)
	})
	if limit > 0 && limit < len(pages) {
		pages = pages[:limit]
	}

	tokens := tokensFor(voters, len(g.asked) < len(g.members) || g.hasChain.Load(), pages, overlap)
	hits := make([]HitOf[T], len(pages))
	names, ranks := make([]string, 0, 2*len(pages)), make([]int, 0, 2*len(pages)) // the hits share these arrays
	for i, p := range pages {
		hit, from := &hits[i], len(names)
		for _, v := range p.votes {
			names, ranks = append(names, voters[v.list].name), append(ranks, v.rank)
		}
		hit.Engines, hit.Ranks, hit.Token = slices.Clip(names[from:]), slices.Clip(ranks[from:]), tokens[i]
		hit.Item, hit.Result = g.present(p, lists)
	}
	return hits
}

// tally finds the distinct pages and adds up their votes.
func (g *GroupOf[Q, T]) tally(lists []list[T]) []page {
	total := 0
	for _, l := range lists {
		total += len(l.items)
	}
	pages, byKey := make([]page, 0, total), make(map[string]int, total)
	firstVotes := make([]vote, total) // most pages have no other
	for i, l := range lists {
		weight, rank := g.weightOf(l.voter), 0
		for j, item := range l.items {
			key := g.key(g.view(item))
			at, seen := byKey[key]
			if !seen || key == "" {
				at = len(pages)
				byKey[key], pages = at, append(pages, page{order: at, votes: firstVotes[at : at : at+1]})
			}
			p := &pages[at]
			if n := len(p.votes); n > 0 && p.votes[n-1].list == i {
				continue // an engine that repeats a result votes once
			}
			rank++
			worth := weight / float64(rankOffset+rank)
			p.score, p.votes = p.score+worth, append(p.votes, vote{i, j, rank, worth})
		}
	}
	return pages
}

// present chooses the item that stands for a page, and completes its view from the others.
func (g *GroupOf[Q, T]) present(p page, lists []list[T]) (T, engine.Result) {
	viewOf := func(v vote) engine.Result { return g.view(lists[v.list].items[v.item]) }
	best := slices.MaxFunc(p.votes, func(a, b vote) int {
		return cmp.Or(texts(viewOf(a))-texts(viewOf(b)), cmp.Compare(a.worth, b.worth))
	})
	shown := viewOf(best)
	for _, v := range p.votes {
		if v == best {
			continue
		}
		other := viewOf(v)
		shown.Title, shown.Snippet = cmp.Or(shown.Title, other.Title), cmp.Or(shown.Snippet, other.Snippet)
		// A user's key may join different URLs, and then the text would not fit the link.
		if hasPrefixFold(shown.URL, "http:") && hasPrefixFold(other.URL, "https:") && Key(shown) == Key(other) {
			shown.URL = other.URL
		}
	}
	shown.Score = p.score
	return lists[best.list].items[best.item], shown
}

// texts returns how many of a title and a snippet r has.
func texts(r engine.Result) int { return min(len(r.Title), 1) + min(len(r.Snippet), 1) }

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}
