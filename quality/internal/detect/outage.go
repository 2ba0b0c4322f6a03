package detect

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// outages is where an engine lost calls by any standard. No baseline is learned
// from those periods, or past outages would become usual.
type outages struct {
	down       []Episode // the streaks of unanswered calls, and their aftermaths
	lossy      periodSet
	background float64 // the share of calls that are lost outside the lossy periods

	// explained are the periods of the streaks and their edges. The CUSUM skips them,
	// or it would take the next everyday failure for more of the outage.
	explained periodSet
}

func (e *Engine) findOutages() {
	e.down, e.explained = e.streaks(timeline.Unanswered)
	e.lossy = maps.Clone(e.explained)

	// The lower quartile is the engine's share when it is well, even if it seldom is.
	shares := make([]float64, 0, len(e.Timeline))
	for _, s := range e.Samples(timeline.Unanswered) {
		shares = append(shares, s.Value())
	}
	well := timeline.Largest(shares, len(shares)*3/4)

	var rest ratio
	for _, entry := range e.Timeline {
		// Longer periods that are only somewhat worse may be a rhythm, such as a bad hour each night.
		r, limit := entry.Of[timeline.Unanswered], 0.5
		if entry.Resolution == timeline.ByMinute {
			limit = shareLimit(well)
		}
		if gated(entry) || r.Sum > limit*r.N && rose(r, well, math.Sqrt(2*streakEvidence)) {
			e.lossy.add(entry)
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
				e.explained.add(e.Timeline[i])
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
func noticeable(e *entry) float64 {
	return shareLimit(0) * e.Of[timeline.Unanswered].N / e.Length.Minutes()
}

// gated reports whether the gate refused more than a stray few of an entry's calls.
func gated(e *entry) bool { return e.Gated > 0 && e.Gated >= noticeable(e) }

// lostCalls returns the episodes of unanswered calls that are bad whatever is usual:
// streaks, bursts, an operator's pauses, and times in which over half got no answer.
func (e *Engine) lostCalls(samples []sample, b *Baseline) []Episode {
	limitOfHalf := Baseline{gauge: &failureGauge, Level: 0.45, now: e.Now, calls: math.Inf(1), noise: func() noises { return noises{} }}
	mostly := e.faults(timeline.Unanswered, samples, &limitOfHalf)
	for i := range mostly {
		mostly[i].Kind, mostly[i].Usual = Mostly, 0
	}
	bursts := e.losses(Burst, func(entry *entry) bool { return !e.explained[&entry.Period] && e.hasBurst(entry, b) })
	return slices.Concat(mostly, e.down, bursts, e.losses(Paused, func(entry *entry) bool { return entry.Paused > 0 }))
}

// hasBurst reports whether an entry holds an outage that is too short for the CUSUM,
// as one is once its minutes have expired into their hour. The baseline may be nil.
func (e *Engine) hasBurst(entry *entry, b *Baseline) bool {
	r, usual := entry.Of[timeline.Unanswered], e.background
	switch {
	case gated(entry):
		return true
	case entry.Resolution == timeline.ByMinute:
		return b == nil && e.lossy[&entry.Period]
	case entry.Resolution == timeline.ByDay || r.Sum == 0:
		return false
	case b != nil:
		usual = max(usual, b.usual(&entry.Period))
	}
	if e.isYoung(&entry.Period) {
		usual = max(usual, e.lastingLoss(&entry.Period))
	}
	// This is the Poisson likelihood ratio, with room for a share that drifts by half.
	expected := max(1.5*usual*r.N, 0.2)
	return r.Sum-expected >= noticeable(entry) && r.Sum*math.Log(r.Sum/expected)-(r.Sum-expected) >= streakEvidence
}

// losses returns an episode of unanswered calls for each run of bad entries.
func (e *Engine) losses(kind Kind, bad func(*entry) bool) (episodes []Episode) {
	goesOn := func(e *entry) bool { return bad(e) || kind == Burst && e.Answers() <= 0 } // only an answer ends a burst
	for _, r := range e.runs(bad, goesOn) {
		last := e.Timeline[r.end-1]
		episode := newEpisode(timeline.Unanswered, kind, &e.Timeline[r.first].Period, &last.Period)
		episode.Entries = e.Timeline[r.first:r.end]
		episode.Value = timeline.Sum(episode.Entries, (*entry).Lost).Value()

		// The order of a period's calls is unknown. Refusals in the latest minute may
		// still be going on, but an operator's would show in the gate's state.
		mayLast := last.Answers() <= 0 || kind == Burst && last.Resolution == timeline.ByMinute
		if r.end < len(e.Timeline) || !mayLast {
			episode.Until = e.EndOf(&last.Period)
		}
		episodes = append(episodes, episode)
	}
	return episodes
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
