package fanout

import "github.com/otelsearch/otelsearch/internal/record"

// comparedRanks is how many of an engine's results are looked for in its peers'.
const comparedRanks = 10

// countAgreement counts how much of each engine's top ten its peers returned.
// The caller leaves out searches in which an engine is missing: its peers would
// seem to disagree merely because it is down.
//
// Every engine is compared on as many places as the longest list fills. So when
// one engine's answers shrink or turn empty, its own share falls furthest, and
// its peers are not blamed. That holds for one empty answer only, so a search
// with more of them is left out too.
func (g *Group) countAgreement(lists []list, m *merger) {
	empty := 0
	for _, l := range lists {
		if len(l.results) == 0 {
			empty++
		}
	}
	if empty > 1 || len(lists)-empty < 2 {
		return
	}
	agreed, places := make([]int64, len(lists)), int32(0)
	for i := range m.pages {
		p := &m.pages[i]
		for v := range m.votesFor(p) {
			if v.rank <= comparedRanks {
				places = max(places, v.rank)
				if p.first != p.last {
					agreed[v.member]++
				}
			}
		}
	}
	for i, member := range g.members {
		member.record.AddRanking(record.Ranking{Compared: int64(places), Agreed: agreed[i]})
	}
}
