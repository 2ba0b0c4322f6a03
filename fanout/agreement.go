package fanout

// comparedRanks is how many of an engine's results are looked for in its peers'.
const comparedRanks = 10

// An agreement counts one engine's top results, and those that a peer returned too.
type agreement struct{ results, agreed int64 }

// compare returns the agreement of each of so many lists, and the share of all their
// top results that a peer returned too.
func compare(pages []page, lists int) (agreements []agreement, overlap float64) {
	agreements = make([]agreement, lists)
	var results, agreed float64
	for _, p := range pages {
		for _, v := range p.votes {
			if v.rank > comparedRanks {
				continue
			}
			agreements[v.list].results++
			if results++; len(p.votes) > 1 {
				agreements[v.list].agreed++
				agreed++
			}
		}
	}
	return agreements, agreed / max(results, 1)
}

// countAgreement records the agreements of a search in which no engine is
// missing. In any other, an engine might disagree only because a peer is down.
//
// Every engine is compared on as many places as the longest list fills. So when
// one engine's answers shrink or turn empty, its own share falls furthest, and
// its peers are not blamed. That holds for one empty answer only, so a search
// with more of them is left out.
func countAgreement(asked []*member, agreements []agreement) {
	empty, places := 0, int64(0)
	for _, a := range agreements {
		if places = max(places, a.results); a.results == 0 {
			empty++
		}
	}
	if empty > 1 || len(agreements)-empty < 2 {
		return
	}
	for i, m := range asked {
		m.record.Load().AddAgreement(places, agreements[i].agreed)
	}
}
