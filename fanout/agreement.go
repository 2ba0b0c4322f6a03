package fanout

import "github.com/otelsearch/otelsearch/internal/record"

// comparedRanks is how many of an engine's results are looked for in its peers'.
const comparedRanks = 10

// countAgreement counts how much of each engine's top ten its peers returned.
//
// It counts nothing unless every engine has results. Otherwise an engine would
// seem to disagree merely because the peer that it agrees with is down.
func (g *Group) countAgreement(lists []list, m *merger) {
	if len(lists) < 2 {
		return
	}
	for _, l := range lists {
		if len(l.results) == 0 {
			return
		}
	}
	counts := make([]record.Ranking, len(lists))
	for i := range m.pages {
		p := &m.pages[i]
		for v := range m.votesFor(p) {
			if v.rank <= comparedRanks {
				counts[v.member].Compared++
				if p.first != p.last {
					counts[v.member].Agreed++
				}
			}
		}
	}
	for i, c := range counts {
		g.members[i].record.AddRanking(c)
	}
}
