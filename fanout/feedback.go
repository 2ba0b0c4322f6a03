package fanout

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
)

// A choice says that one hit was better than those shown near it. Against each
// of them, an engine wins if it ranked the chosen hit higher and had a larger
// share in its score, and loses in the reverse case. Comparing within one page
// cancels how hard the query was and how readily this user clicks, and a search in
// which nothing is chosen, such as a crawler's, teaches nothing.
//
// docs/evaluation.md says how these constants were chosen.
const (
	// learnedHits is how many hits are compared. Later ones may never be seen, or
	// are on a page of their own, so they cannot lose. Choosing one is a small win
	// for its engine: a larger laterWin brings a low engine back sooner, deserved or not.
	learnedHits = 10
	laterWin    = oneChoice / 50

	// reach is how many hits on each side a chosen one is compared with. Further
	// ones add little but the error in positionBias.
	reach = 3

	// positionBias says how attention fades: position p is looked at in proportion
	// to p^-positionBias. Too high a value favours the engines that are placed
	// low, and too low a value those already placed high.
	positionBias = 0.7

	// leastDecided is the part of a win or loss that counts as one when the
	// engines have no result in common; the rest is a draw. Their hits then take
	// turns, and a small gap in weight is enough to reorder the page. The more they
	// overlap, the larger the gap that it takes, so it grows with the overlap.
	leastDecided      = 0.15
	decidedPerOverlap = 0.7

	// drawPerChoice is what every choice adds to every engine's wins and losses,
	// in millionths. It wears down the record of an engine that is no longer shown,
	// until it is shown again. More gives a bad engine more exposure.
	drawPerChoice = 2000

	// spareStakes is how many engines more than this group's a token may name.
	spareStakes = 100
)

// rivalry[i][j] is how much it counts that the hit at position i was chosen over
// that at j. It follows how likely j was to be looked at, so that choices made by
// position alone cancel out. Near hits count most, since for them that is
// nearly true of any user. No row adds up to more than 1.
var rivalry = func() (r [learnedHits][learnedHits]float64) {
	var sums [learnedHits]float64
	for i := range r {
		for j := range r {
			if j != i && max(i-j, j-i) <= reach {
				r[i][j] = math.Pow(float64(j+1), -positionBias) / float64((i-j)*(i-j))
				sums[i] += r[i][j]
			}
		}
	}
	for i := range r {
		for j := range r {
			r[i][j] /= slices.Max(sums[:])
		}
	}
	return r
}()

// A standing is one engine's part in the top hits.
type standing struct {
	vote      [learnedHits]float64 // the worth of its vote for each hit
	share     [learnedHits]float64 // that vote's share in the hit's score
	won, lost [learnedHits]float64 // if that hit is chosen
}

// contest works out won and lost for the first n hits. Gaps are squared, so that
// the hits that an engine alone is behind count most.
func (s *standing) contest(n int) {
	for i := range n {
		for j := max(0, i-reach); j < i; j++ {
			high, low := i, j
			gap := s.share[i] - s.share[j]
			if gap*(s.vote[i]-s.vote[j]) <= 0 {
				// An engine's share is small in a hit that its peers found too. It must
				// not lose for that when it ranked the hit above the other one itself.
				continue
			}
			if gap < 0 {
				high, low = j, i
			}
			s.won[high] += gap * gap * rivalry[high][low]
			s.lost[low] += gap * gap * rivalry[low][high]
		}
	}
}

// stake returns what is at stake in hit i, when only a part of it is decided
// and the rest is a draw.
func (s *standing) stake(engine uint32, i int, decided float64) stake {
	draw := (s.won[i] + s.lost[i]) * (1 - decided) / 2
	return stake{engine, uint16((s.won[i]*decided + draw) * oneChoice), uint16((s.lost[i]*decided + draw) * oneChoice)}
}

// tokensFor returns a token for each page, which says what choosing it would teach.
// A choice must teach nothing of an engine that was not asked. So if only a subset
// of the group's engines was, its tokens name every one of them.
func tokensFor(asked []*member, subset bool, pages []page, overlap float64) []string {
	top := min(len(pages), learnedHits)
	standings := make([]*standing, len(asked)) // nil for an engine with no share in the top hits
	for i, p := range pages[:top] {
		for _, v := range p.votes {
			if v.worth > 0 {
				if standings[v.list] == nil {
					standings[v.list] = new(standing)
				}
				standings[v.list].vote[i], standings[v.list].share[i] = v.worth, v.worth/p.score
			}
		}
	}
	for _, s := range standings {
		if s != nil {
			s.contest(top)
		}
	}

	decided := leastDecided + decidedPerOverlap*overlap
	tokens, later := make([]string, len(pages)), map[int]string{}
	var stakes []stake
	for i, p := range pages {
		strongest := slices.MaxFunc(p.votes, func(a, b vote) int { return cmp.Compare(a.worth, b.worth) }).list
		if tokens[i] = later[strongest]; i >= top && tokens[i] != "" {
			continue
		}
		stakes = stakes[:0]
		for e, m := range asked {
			switch {
			case subset && len(asked) == 1: // it had no rival
			case i < top && standings[e] != nil:
				stakes = append(stakes, standings[e].stake(m.id, i, decided))
			case i >= top && e == strongest:
				stakes = append(stakes, stake{engine: m.id, won: laterWin})
			case subset:
				stakes = append(stakes, stake{engine: m.id})
			}
		}
		if tokens[i] = (token{subset, stakes}).String(); i >= top {
			later[strongest] = tokens[i]
		}
	}
	return tokens
}

// Chosen reports that a person or an agent opened or used the hit with this
// token. It only adds to counters in memory, and never blocks.
//
// The token may come from any replica, at any time. A token that is malformed,
// or names none of this group's engines, counts nothing and gives an error that
// wraps [ErrToken]. No token weighs more than one choice, but each call counts,
// so limit how often one client can cause it.
func (g *GroupOf[Q, T]) Chosen(_ context.Context, token string) error {
	t, err := parseToken(token, len(g.members)+spareStakes)
	if err != nil || len(t.stakes) == 0 {
		return err
	}
	var asked []*member
	for _, s := range t.stakes {
		if m := g.find(s.engine); m != nil {
			m.count(int64(s.won)*1e6/oneChoice, int64(s.lost)*1e6/oneChoice)
			if !slices.Contains(asked, m) {
				asked = append(asked, m)
			}
		}
	}
	if len(asked) == 0 {
		return fmt.Errorf("%w: it is from a group of other engines", ErrToken)
	}
	if !t.subset {
		asked = g.members
	}
	for _, m := range asked {
		m.count(drawPerChoice, drawPerChoice)
	}
	return nil
}

func (m *member) count(won, lost int64) {
	m.record.Load().AddFeedback(won+lost, won)
}
