package fusion

import (
	"cmp"
	"slices"

	"github.com/otelsearch/otelsearch/engine"
)

// plainRRF is reciprocal rank fusion with its authors' k of 60, and no weights.
func (tr *trial) plainRRF(query string) []engine.Result {
	return tr.fuse(query,
		func(_ []engine.Result, i int) float64 { return 1 / float64(60+i+1) },
		func(sum float64, _ int) float64 { return sum })
}

// combMNZ sums each list's scores, scaled from 0 to 1, and multiplies by the
// number of lists that have the document.
func (tr *trial) combMNZ(query string) []engine.Result {
	return tr.fuse(query,
		func(list []engine.Result, i int) float64 {
			high, low := list[0].Score, list[len(list)-1].Score
			if high == low {
				return 1
			}
			return (list[i].Score - low) / (high - low)
		},
		func(sum float64, votes int) float64 { return sum * float64(votes) })
}

func (tr *trial) fuse(query string, vote func(list []engine.Result, i int) float64, score func(sum float64, votes int) float64) (fused []engine.Result) {
	sums, votes := map[string]float64{}, map[string]int{}
	for _, system := range tr.systems {
		list, seen := system[query], map[string]bool{}
		for i, r := range list {
			if seen[r.URL] {
				continue
			}
			if seen[r.URL] = true; votes[r.URL] == 0 {
				fused = append(fused, r)
			}
			sums[r.URL] += vote(list, i)
			votes[r.URL]++
		}
	}
	slices.SortStableFunc(fused, func(a, b engine.Result) int {
		return cmp.Compare(score(sums[b.URL], votes[b.URL]), score(sums[a.URL], votes[a.URL]))
	})
	return fused
}

// bestSingle returns the nDCG of the system that does best on these very queries.
func (tr *trial) bestSingle(queries []string) (best float64) {
	for _, system := range tr.systems {
		best = max(best, tr.ndcg(queries, func(query string) (distinct []engine.Result) {
			for _, r := range system[query] {
				if !slices.ContainsFunc(distinct, func(d engine.Result) bool { return d.URL == r.URL }) {
					distinct = append(distinct, r)
				}
			}
			return distinct
		}))
	}
	return best
}
