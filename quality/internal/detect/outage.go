package detect

import (
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// worstUsual is the greatest unanswered share that can be usual. Its limit is one half.
var worstUsual = flat(&failureGauge, 0.45)

// outages is where an engine lost calls by any standard. No baseline is learned
// from those periods, or past outages would become usual.
type outages struct {
	down       []Episode // the streaks of unanswered calls, and their aftermaths
	lossy      map[*timeline.Period]bool
	background float64 // the share of calls that are lost outside the lossy periods

	// explained are the periods of the streaks and their edges. The CUSUM skips them,
	// or it would take the next everyday failure for more of the outage.
	explained map[*timeline.Period]bool
}

func (e *Engine) findOutages() {
	e.down = e.streaks(timeline.Unanswered)
	e.lossy, e.explained = periodsOf(e.down), periodsOf(e.down)

	// The lower quartile is the engine's share when it is well, even if it seldom is.
	shares := e.learner.values[:0]
	for _, entry := range e.Timeline {
		if r := entry.Of[timeline.Unanswered]; r.N > 0 {
			shares = append(shares, r.Value())
		}
	}
	var well float64
	if e.learner.values = shares; len(shares) > 0 {
		well = timeline.Largest(shares, len(shares)*3/4)
	}

	var rest Ratio
	for _, entry := range e.Timeline {
		// Longer periods that are only somewhat worse may be a rhythm, such as a bad hour each night.
		r, limit := entry.Of[timeline.Unanswered], 0.5
		if entry.Resolution == timeline.ByMinute {
			limit = failureGauge.limit(well)
		}
		if gated(entry) || r.Sum > limit*r.N && rose(r, well, math.Sqrt(2*streakEvidence)) {
			e.lossy[&entry.Period] = true
		} else if !e.lossy[&entry.Period] {
			rest.Add(r)
		}
	}
	e.background = max(rest.Sum, 0) / max(rest.N, 1)

	for _, outage := range e.down {
		first := slices.Index(e.Timeline, outage.Entries[0])
		end := first + len(outage.Entries)
		for _, i := range [...]int{first - 1, end} {
			if i >= 0 && i < len(e.Timeline) && e.LostMore(e.Timeline[i]) {
				e.explained[&e.Timeline[i].Period] = true
			}
		}
		e.down = append(e.down, e.aftermath(&outage, end)...)
	}
}

// LostMore reports whether a minute or an hour lost more calls than everyday
// failures explain, so that it belongs to an outage beside it.
func (e *Engine) LostMore(entry *timeline.Entry) bool {
	lost := entry.Of[timeline.Unanswered]
	expected := e.background * lost.N
	return entry.Resolution != timeline.ByDay && (entry.Gated > 0 || lost.Sum > expected+zScore*math.Sqrt(expected))
}

// noticeable returns the fewest lost calls of an entry that would be a finding if
// they all fell in one minute.
func noticeable(e *timeline.Entry) float64 {
	return failureGauge.limit(0) * e.Of[timeline.Unanswered].N / e.Length.Minutes()
}

// gated reports whether the gate refused more than a stray few of an entry's calls.
func gated(e *timeline.Entry) bool { return e.Gated > 0 && e.Gated >= noticeable(e) }

// bursts returns the outages that are too short for the CUSUM, above all once their
// minutes have expired and they are a small part of an hour. The baseline may be nil.
func (e *Engine) bursts(b *Baseline) []Episode {
	return e.runs(Burst, func(entry *timeline.Entry) bool {
		switch r := entry.Of[timeline.Unanswered]; {
		case e.explained[&entry.Period]:
			return false
		case gated(entry):
			return true
		case entry.Resolution == timeline.ByMinute:
			return b == nil && e.lossy[&entry.Period]
		case entry.Resolution == timeline.ByDay || r.Sum == 0:
			return false
		default:
			usual := e.background
			if b != nil {
				usual = max(usual, b.usual(&entry.Period))
			}
			// This is the Poisson likelihood ratio, with room for a share that drifts by half.
			expected := max(1.5*usual*r.N, 0.2)
			return r.Sum-expected >= noticeable(entry) && r.Sum*math.Log(r.Sum/expected)-(r.Sum-expected) >= streakEvidence
		}
	})
}

// pauses returns the times in which an operator had suspended the engine.
func (e *Engine) pauses() []Episode {
	return e.runs(Paused, func(entry *timeline.Entry) bool { return entry.Paused > 0 })
}

// runs returns an episode of unanswered calls for each run of bad entries.
func (e *Engine) runs(kind Kind, bad func(*timeline.Entry) bool) (episodes []Episode) {
	for rest := e.Timeline; ; {
		first := slices.IndexFunc(rest, bad)
		if first < 0 {
			return episodes
		}
		end := first + 1
		for end < len(rest) && (bad(rest[end]) || kind == Burst && rest[end].Answers() <= 0) { // only an answer ends a burst
			end++
		}
		last := rest[end-1]
		episode := newEpisode(timeline.Unanswered, kind, &rest[first].Period, &last.Period)
		episode.Entries, rest = rest[first:end], rest[end:]
		var lost Ratio
		for _, entry := range episode.Entries {
			lost.Add(entry.Lost())
		}
		episode.Value = lost.Value()

		// The order of a period's calls is unknown. Refusals in the latest minute may
		// still be going on, but an operator's would show in the gate's state.
		mayLast := last.Answers() <= 0 || kind == Burst && last.Resolution == timeline.ByMinute
		if len(rest) > 0 || !mayLast {
			episode.Until = e.EndOf(&last.Period)
		}
		episodes = append(episodes, episode)
	}
}

// EndOf returns the end of a period, or now if the period is under way.
func (e *Engine) EndOf(p *timeline.Period) time.Time {
	return p.Start.Add(min(p.Length, e.Now.Sub(p.Start)))
}

// aftermath returns the episode that follows an outage whose next entry is at end,
// if the outage is not surely over. The period in which answers come back still holds
// the last losses, and says nothing of whether they came first.
func (e *Engine) aftermath(outage *Episode, end int) []Episode {
	if end == len(e.Timeline) {
		return nil
	}
	mixed := e.Timeline[end]
	if mixed.Gated > 0 && mixed.Answers() >= 5 && mixed.Answers() >= mixed.Of[timeline.Errors].N*2/3 {
		return nil // an answer ends a suspension, so the refusals came first
	}
	after := newEpisode(timeline.Unanswered, Mending, &mixed.Period, &mixed.Period)
	after.Value, after.Usual, after.Entries = mixed.Of[timeline.Unanswered].Value(), outage.Usual, outage.Entries
	if e.LostMore(mixed) {
		end++
	}
	if next := e.extend(&after, end, outage.Usual); next > end {
		after.Kind, after.Entries = Mostly, e.Timeline[end:next]
	} else if !after.Open() {
		return nil
	}
	return []Episode{after}
}
