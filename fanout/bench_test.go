package fanout

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/otelsearch/otelsearch/engine"
)

// fiveLists returns a group and its engines' lists of n results, about half of
// which a peer has too. One URL in five has a tracking parameter.
func fiveLists(tb testing.TB, n int) (*Group, []list[engine.Result]) {
	r := rand.New(rand.NewPCG(1, 2))
	engines, lists := map[string]engine.Engine[engine.Query, engine.Response]{}, make([]list[engine.Result], 5)
	for e := range lists {
		for _, page := range r.Perm(6 * n)[:n] {
			url := fmt.Sprintf("https://www.site%d.example.com/articles/2026/some-page-%d/", page%97, page)
			if r.IntN(5) == 0 {
				url += "?utm_source=search"
			}
			lists[e].items = append(lists[e].items, engine.Result{URL: url, Title: "A title", Snippet: "A snippet"})
		}
		engines[fmt.Sprint("engine", e)] = engine.Func(func(context.Context, engine.Query) (engine.Response, error) {
			return engine.Response{Results: lists[e].items}, nil
		})
	}
	g, err := New(engines)
	if err != nil {
		tb.Fatal(err)
	}
	for e := range lists {
		lists[e].voter = g.members[e]
	}
	return g, lists
}

// byHand is the fusion that a server would write for itself: a map and a sort,
// with no keys, tokens or counters.
func byHand(g *Group, lists []list[engine.Result]) (hits []Hit) {
	index := map[string]int{}
	for e, l := range lists {
		for rank, r := range l.items {
			i, seen := index[r.URL]
			if !seen {
				i, index[r.URL] = len(hits), len(hits)
				hits = append(hits, Hit{Result: r})
			}
			hits[i].Score += 1 / float64(rankOffset+1+rank)
			hits[i].Engines = append(hits[i].Engines, g.members[e].name)
		}
	}
	slices.SortStableFunc(hits, func(a, b Hit) int { return cmp.Compare(b.Score, a.Score) })
	return hits
}

func BenchmarkFiveLists(b *testing.B) {
	for _, n := range []int{10, 1000, 10000} {
		g, lists := fiveLists(b, n)
		run := func(name string, f func()) {
			b.Run(fmt.Sprint(n, "/", name), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					f()
				}
			})
		}
		run("merge", func() { g.merge(lists, 0) })
		run("by hand", func() { byHand(g, lists) })
		run("search", func() { _, _ = g.Search(b.Context(), engine.Query{}) })
	}
}
