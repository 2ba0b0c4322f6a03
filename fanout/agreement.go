package fanout

import "github.com/otelsearch/otelsearch/internal/record"

// comparedRanks is how many of an engine's results are looked for in its peers'.
const comparedRanks = 10

// An agreement counts one engine's top results, and those that a peer returned too.
type agreement struct{ results, agreed int64 }

// compare fills m.agreements, for n engines.
func (m *merger) compare(n int) {
	m.agreements = zeroed(m.agreements, n)
	for i := range m.votes {
		if v := &m.votes[i]; v.rank <= comparedRanks {
			m.agreements[v.member].results++
			if v.shared {
				m.agreements[v.member].agreed++
			}
		}
	}
}

// overlap returns the share of all the top results that a peer returned too.
func (m *merger) overlap() float64 {
	var sum agreement
	for _, a := range m.agreements {
		sum.results, sum.agreed = sum.results+a.results, sum.agreed+a.agreed
	}
	return float64(sum.agreed) / float64(max(sum.results, 1))
}

// countAgreement records the agreements of a search in which no engine is
// missing. In any other, an engine might disagree only because a peer is down.
//
// Every engine is compared on as many places as the longest list fills. So when
// one engine's answers shrink or turn empty, its own share falls furthest, and
// its peers are not blamed. That holds for one empty answer only, so a search
// with more of them is left out.
func (g *Group) countAgreement(agreements []agreement) {
	empty, places := 0, int64(0)
	for _, a := range agreements {
		if places = max(places, a.results); a.results == 0 {
			empty++
		}
	}
	if empty > 1 || len(agreements)-empty < 2 {
		return
	}
	for i, m := range g.members {
		m.record.AddRanking(record.Ranking{Compared: places, Agreed: agreements[i].agreed})
	}
}
