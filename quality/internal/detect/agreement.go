package detect

import (
	"cmp"
	"math"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

const (
	// minAgreement is the least usual share at which a fall can be told from
	// chance within a few hundred queries.
	minAgreement = 0.05

	// A peer's fall is shallower if it kept keptFactor times as much of its share,
	// and chanceResults results more. It is smaller if it lost under lostFactor of
	// the results. Stricter tests blame the wrong engine less often, and no engine
	// more often.
	keptFactor    = 2
	chanceResults = 3
	lostFactor    = 0.7
)

// comparedDays returns each engine's days up to now that have agreement.
func comparedDays(engines map[string][]*stats.Day, now time.Time) map[string][]*stats.Day {
	compared := map[string][]*stats.Day{}
	for name, days := range engines {
		for _, d := range days {
			if d.Detail != nil && d.Detail.Compared > 0 && !d.Start.After(now) {
				compared[name] = append(compared[name], d)
			}
		}
	}
	return compared
}

// excuseAgreement returns why a fall in agreement may not be the named engine's
// doing, or "" if it is. When one engine turns to junk, its peers' shares fall too.
//
// An engine that goes wrong loses agreement with all its peers, and each peer
// loses only what it had with that engine. So no peer's fall is both as deep and
// as large as the culprit's. And the peers still agree among themselves, which
// they do not if it is the queries that have changed.
func excuseAgreement(name string, e *Episode, compared map[string][]*stats.Day, now time.Time) Gap {
	end := cmp.Or(e.Until, now)
	if e.Usual < minAgreement {
		return LittleOverlap
	}
	own, witnessed := fallOf(compared[name], e.Since, end), false
	for other, days := range compared {
		if other == name {
			continue
		}
		fall := fallOf(days, e.Since, end)
		// The stats do not name groups, but a group's engines are compared equally often.
		peer := near(fall.before.compared, own.before.compared) || near(fall.during.compared, own.during.compared)
		if peer && fall.during.compared == 0 { // it has left the group
			fall.during.compared = own.during.compared
		}
		if fall.before.agreed == 0 || fall.during.compared == 0 {
			continue
		}
		shallower := fall.during.agreed > keptFactor*own.kept()*fall.expected()+chanceResults
		if !shallower && fall.lost() >= lostFactor*own.lost() {
			return PeerFell
		}
		witnessed = witnessed || peer && shallower
	}
	if !witnessed {
		return PeerFell
	}
	return ""
}

func near(a, b float64) bool { return math.Abs(a-b) <= 0.2*b }

// An overlap counts top results, and those that a peer returned too.
type overlap struct{ compared, agreed float64 }

func (o overlap) share() float64 { return o.agreed / o.compared }

func (o overlap) minus(p overlap) overlap {
	return overlap{o.compared - p.compared, o.agreed - p.agreed}
}

func (o *overlap) add(c *stats.Counts) {
	o.compared += float64(c.Compared)
	o.agreed += float64(c.Agreed)
}

// overlapSince sums the minutes, hours and days that start at or after t. For
// each day it uses whichever of the three covers most.
func overlapSince(days []*stats.Day, t time.Time) (sum overlap) {
	for _, d := range days {
		if !d.Start.Before(t) {
			sum.add(&d.Detail.Counts)
			continue
		}
		byHour, byMinute := sum, sum
		for i := range d.Detail.Hours {
			if h := &d.Detail.Hours[i]; !h.Start.Before(t) {
				byHour.add(&h.Counts)
			}
		}
		for i := range d.Detail.Minutes {
			if m := &d.Detail.Minutes[i]; !m.Start.Before(t) {
				byMinute.add(&m.Counts)
			}
		}
		if sum = byHour; byMinute.compared > byHour.compared {
			sum = byMinute
		}
	}
	return sum
}

// A fall is one engine's overlap before an episode began, and while it lasted.
type fall struct{ before, during overlap }

func fallOf(days []*stats.Day, start, end time.Time) fall {
	since := overlapSince(days, start)
	return fall{overlapSince(days, time.Time{}).minus(since), since.minus(overlapSince(days, end))}
}

// expected returns how many results would have been agreed on at the earlier share.
func (f fall) expected() float64 { return f.before.share() * f.during.compared }

func (f fall) kept() float64 { return f.during.agreed / f.expected() }
func (f fall) lost() float64 { return f.expected() - f.during.agreed }
