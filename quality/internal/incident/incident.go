// Package incident joins the episodes of all of an engine's figures, and the
// gate's state, into incidents.
package incident

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/quality/internal/detect"
	"github.com/otelsearch/otelsearch/quality/internal/timeline"
	"github.com/otelsearch/otelsearch/stats"
)

// An Incident is episodes that overlap or touch.
type Incident struct {
	Start, End time.Time // End is zero while it is open
	Resolution timeline.Resolution
	Lost       timeline.Ratio

	// Reason is why calls were last being lost, and Earlier is why they were first.
	// Both are empty unless an episode is one of lost calls.
	Reason, Earlier string

	// Findings are the episodes that describe it as it is now or, if it has ended, as it
	// was. There is at most one for each figure, and an outage or a pause comes first.
	Findings []detect.Episode

	episodes []detect.Episode
}

// Join returns an engine's incidents, earliest first. The gate may be zero.
func Join(e *detect.Engine, episodes []detect.Episode, gate stats.Gate) (incidents []Incident) {
	var spans []Incident
	for _, episode := range slices.Concat(episodes, refusing(e, gate)) {
		spans = append(spans, spanOf(e, episode))
	}
	slices.SortStableFunc(spans, func(a, b Incident) int { return a.Start.Compare(b.Start) })
	for _, span := range spans {
		n := len(incidents) - 1
		if n < 0 || !incidents[n].End.IsZero() && span.Start.After(incidents[n].End) {
			incidents = append(incidents, span)
			continue
		}
		i := &incidents[n]
		if i.episodes = append(i.episodes, span.episodes...); span.End.IsZero() || !i.End.IsZero() && span.End.After(i.End) {
			i.End = span.End
		}
	}
	for n := range incidents {
		incidents[n].describe(e)
	}
	return incidents
}

// refusing returns an open episode if the gate refuses all of the engine's calls now.
func refusing(e *detect.Engine, gate stats.Gate) []detect.Episode {
	episode := detect.Episode{Figure: timeline.Unanswered, Kind: detect.Suspended, Value: 1}
	switch s := gate.Suspension; {
	case s != nil:
		if episode.Since, episode.Reason = s.Since.Truncate(time.Minute), s.Why(); s.Operator {
			episode.Kind = detect.Paused
		}
	case quotaSpent(e, gate.Quotas):
		episode.Since, episode.Reason = e.Now.Truncate(time.Minute), engine.CauseQuota.String()
		for _, entry := range e.Timeline {
			if entry.Of[timeline.Traffic].Sum > 0 { // the last call that was dispatched spent the quota
				episode.Since, episode.Resolution = entry.Start, entry.Resolution
			}
		}
	default:
		return nil
	}
	return []detect.Episode{episode}
}

// quotaSpent reports whether a spent quota stops all of the engine's calls.
func quotaSpent(e *detect.Engine, quotas []stats.Quota) bool {
	spent := map[string]bool{}
	for _, q := range quotas {
		account := cmp.Or(q.Account, e.Name)
		spent[account] = spent[account] || q.Left <= 0
	}
	if len(spent) == 0 || slices.Contains(slices.Collect(maps.Values(spent)), false) {
		return false
	}
	// Tenants' keys have no quota, and may go on being answered.
	n := len(e.Timeline)
	if n > 1 && e.Timeline[n-2].Gated > 0 && e.Timeline[n-1].Answers() > 0 {
		return false
	}
	return spent[e.Name] || n > 0 && e.Timeline[n-1].Gated > 0
}

// spanOf returns the incident of one episode. An outage's first and last losses can
// be too few for their period to be bad, so it takes in a neighbor that has some.
func spanOf(e *detect.Engine, episode detect.Episode) Incident {
	i := Incident{Start: episode.Since, End: episode.Until, Resolution: episode.Resolution, episodes: []detect.Episode{episode}}
	if !episode.Figure.IsFailure() || episode.Kind == detect.Paused {
		return i
	}
	if before := e.Between(i.Start.Add(-time.Hour), i.Start); len(before) > 0 && e.LostMore(before[len(before)-1]) {
		i.Start = before[len(before)-1].Start
	}
	if after := e.Between(i.End, i.End.Add(1)); len(after) > 0 && e.LostMore(after[0]) {
		i.End = e.EndOf(&after[0].Period)
	}
	return i
}

// describe fills in all that follows from i's times and episodes.
func (i *Incident) describe(e *detect.Engine) {
	i.Findings = i.findings()
	for n := range i.Findings {
		i.Findings[n].Reason = reasonOf(e, &i.Findings[n])
	}
	first, entries := &i.Findings[0], e.Between(i.Start, i.End)
	i.Lost = timeline.Sum(entries, (*timeline.Entry).Lost)
	if first.GaveUp() { // in the first and last minutes of a hang, other calls are answered
		i.Lost = timeline.Sum(entries, func(e *timeline.Entry) timeline.Ratio { return e.Of[timeline.Missed] })
	}
	if first.Down() && first.Open() && first.Calls > 0 && first.Since.Equal(i.Start) {
		first.Calls = i.Lost.Sum // the streak's own count estimates its first minute
	}
	paused := func(e detect.Episode) bool { return e.Kind == detect.Paused }
	failed := func(e detect.Episode) bool { return e.Figure.IsFailure() && !paused(e) }
	switch {
	case !paused(*first) && slices.ContainsFunc(i.episodes, failed):
		i.Earlier, i.Reason = e.Reasons(entries)
	case slices.ContainsFunc(i.episodes, paused):
		i.Reason = timeline.Operator
	}
	for _, episode := range i.episodes {
		if episode.Reason != "" { // only the gate gives one, and it hears of each failed call at once
			i.Reason, first.Reason = episode.Reason, episode.Reason
		}
	}
}

// findings picks the episode that says most of each figure.
func (i *Incident) findings() (findings []detect.Episode) {
	// Once a pause has ended, any trouble of the engine's own matters more.
	own := slices.DeleteFunc(slices.Clone(i.episodes), func(e detect.Episode) bool {
		return i.End.IsZero() != e.Open() || e.Kind == detect.Paused && !e.Open()
	})
	if len(own) == 0 {
		own = i.episodes
	}
	best := map[timeline.Figure]detect.Episode{}
	for _, episode := range own {
		if b, ok := best[episode.Figure]; !ok || cmp.Or(cmp.Compare(episode.Kind, b.Kind), cmp.Compare(episode.Calls, b.Calls)) > 0 {
			best[episode.Figure] = episode
		}
	}

	explained := best[timeline.Errors].Value + best[timeline.Blocked].Value + best[timeline.RateLimited].Value
	if all, ok := best[timeline.Unanswered]; ok && all.Kind >= detect.Mending {
		// An outage explains the failures that began with it, and leaves no latency to judge.
		findings = append(findings, all)
		maps.DeleteFunc(best, func(f timeline.Figure, episode detect.Episode) bool {
			return f == timeline.Latency || f.IsFailure() && all.Since.Sub(episode.Since) <= time.Minute
		})
	} else if explained > all.Value/2 {
		delete(best, timeline.Unanswered) // a narrower figure says the same
	}
	for _, f := range timeline.Signals {
		if episode, ok := best[f]; ok {
			findings = append(findings, episode)
		}
	}
	return findings
}

// reasonOf returns why an episode's calls were lost. The reason for all failures is
// a narrower figure's only if the figure has most of them.
func reasonOf(e *detect.Engine, episode *detect.Episode) (reason string) {
	if episode.Kind == detect.Paused {
		return timeline.Operator
	}
	t := timeline.NewTally(timeline.CountsOf(episode.Entries))
	if episode.Figure.IsFailure() && t.Of[episode.Figure].Sum >= t.Of[timeline.Unanswered].Sum/2 {
		_, reason = e.Reasons(episode.Entries)
	}
	return reason
}
