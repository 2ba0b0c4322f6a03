package quality

import (
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// Why agreement was not judged.
const (
	littleOverlap = "its peers return too few of the same pages"
	peerFell      = "a peer's agreement fell as far, so the change may be the peer's"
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

// blameAgreement leaves an Agreement finding only with the engine that caused
// it, and says where agreement cannot be judged. It takes two to agree, so when
// one engine turns to junk, its peers' shares fall too.
func blameAgreement(reports []Report, days []stats.Day, now time.Time) {
	compared := map[string][]stats.Day{}
	for _, d := range days {
		if d.Detail != nil && d.Detail.Compared > 0 && !d.Start.After(now) {
			compared[d.Engine] = append(compared[d.Engine], d)
		}
	}
	for i := range reports {
		r := &reports[i]
		if compared[r.Engine] == nil {
			continue
		}
		r.Recovered = slices.DeleteFunc(r.Recovered, func(f Finding) bool {
			return f.Signal == Agreement && excuse(r.Engine, f, compared, f.Until) != ""
		})
		reason := ""
		if at := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Signal == Agreement }); at >= 0 {
			if reason = excuse(r.Engine, r.Findings[at], compared, now); reason != "" {
				r.Findings = slices.Delete(r.Findings, at, at+1)
			}
		} else if overlapSince(compared[r.Engine], time.Time{}).share() < minAgreement {
			reason = littleOverlap
		}
		if reason != "" {
			r.Unjudged = slices.DeleteFunc(r.Unjudged, func(u Unjudged) bool { return u.Signal == Agreement })
			r.Unjudged = append(r.Unjudged, Unjudged{Agreement, reason})
		}
	}
}

// excuse returns why a fall that lasted until end may not be the named engine's
// doing, or "" if it is.
//
// An engine that goes wrong loses agreement with all its peers, and each peer
// loses only what it had with that engine. So no peer's fall is both as deep and
// as large as the culprit's. And the peers still agree among themselves, which
// they do not if it is the queries that have changed.
func excuse(name string, f Finding, compared map[string][]stats.Day, end time.Time) string {
	if f.Usual < minAgreement {
		return littleOverlap
	}
	own, witnessed := fallOf(compared[name], f.Since, end), false
	for other, days := range compared {
		if other == name {
			continue
		}
		fall := fallOf(days, f.Since, end)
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
			return peerFell
		}
		witnessed = witnessed || peer && shallower
	}
	if !witnessed {
		return peerFell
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
func overlapSince(days []stats.Day, t time.Time) (sum overlap) {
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

// A fall is one engine's overlap before a finding began, and while it lasted.
type fall struct{ before, during overlap }

func fallOf(days []stats.Day, start, end time.Time) fall {
	since := overlapSince(days, start)
	return fall{overlapSince(days, time.Time{}).minus(since), since.minus(overlapSince(days, end))}
}

// expected returns how many results the earlier share would have had agreed on.
func (f fall) expected() float64 { return f.before.share() * f.during.compared }

func (f fall) kept() float64 { return f.during.agreed / f.expected() }
func (f fall) lost() float64 { return f.expected() - f.during.agreed }
