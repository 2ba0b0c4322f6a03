package quality

import (
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/detect"
	"github.com/otelsearch/otelsearch/quality/internal/incident"
	"github.com/otelsearch/otelsearch/quality/internal/prose"
	"github.com/otelsearch/otelsearch/quality/internal/ranking"
	"github.com/otelsearch/otelsearch/quality/internal/timeline"
	"github.com/otelsearch/otelsearch/stats"
)

const (
	recentSpan    = 5 * time.Minute // of a Report's Recent
	recoveredSpan = timeline.Day    // of its Recovered

	// minWeight is less than the gap between the first two ranks in
	// reciprocal-rank fusion with k = 60. Results stay, as a last resort.
	minWeight = 0.01
)

// assessEngine judges one engine. The gate may be zero.
func assessEngine(e *detect.Engine, gate stats.Gate) (Report, Calibration) {
	r := Report{Engine: e.Name, State: InsufficientData, Recent: recent(e),
		Findings: []Finding{}, Unjudged: []Unjudged{}, Recovered: []Finding{}, Incidents: []Incident{}}
	results := map[timeline.Figure]detect.Result{}
	var episodes []detect.Episode
	for _, f := range timeline.Signals {
		result := e.Examine(f)
		results[f], episodes = result, append(episodes, result.Episodes...)
		switch {
		case result.Gap == "" && f != timeline.Traffic: // that an engine is called says nothing of its answers
			r.State = Healthy
		case result.Gap != "" && (f != timeline.Agreement || len(result.Samples) > 0):
			r.Unjudged = append(r.Unjudged, Unjudged{Signal(f), string(result.Gap)})
		}
	}
	for _, i := range incident.Join(e, episodes, gate) {
		r.add(&i, gate, e.Now)
	}

	// The weight ignores the gate. A suspension can be over within a second, and the
	// engine's answers are then as good as ever.
	c := Calibration{
		Engine: e.Name, State: r.State, ScoreScale: ranking.ScoreScale(results[timeline.Score]),
		Reliability: ranking.Reliability(results, episodes, e.Now), Health: ranking.Health(episodes), Trust: ranking.Trust(e.Days, e.Now),
	}
	c.Weight = max(c.Reliability*c.Health*c.Trust, minWeight)
	return r, c
}

// add appends an incident to r, and updates the fields that are views of the incidents.
func (r *Report) add(joined *incident.Incident, gate stats.Gate, now time.Time) {
	first := &joined.Findings[0]
	i := Incident{
		Engine: r.Engine, Start: joined.Start, End: joined.End, Reason: joined.Reason, Lost: int64(joined.Lost.Sum), Calls: int64(joined.Lost.N),
		Down: first.Down(), Operator: first.Kind == detect.Paused, Text: prose.Incident(joined, gate),
	}
	for _, episode := range joined.Findings {
		f := Finding{Signal(episode.Figure), episode.Value, episode.Usual, episode.Since, episode.Until, episode.Reason, prose.Finding(&episode)}
		i.Findings = append(i.Findings, f)
		if i.Open() {
			r.Unjudged = slices.DeleteFunc(r.Unjudged, func(u Unjudged) bool { return u.Signal == f.Signal })
		} else if now.Sub(i.End) <= recoveredSpan && !i.Operator {
			r.Recovered = append(slices.DeleteFunc(r.Recovered, func(old Finding) bool { return old.Signal == f.Signal }), f)
		}
	}
	if r.Incidents = append(r.Incidents, i); !i.Open() {
		return
	}
	r.State, r.Findings, r.Down = Degraded, i.Findings, i.Down
	if i.Operator {
		r.State = Paused
	} else if i.Down && first.Calls > 0 {
		r.Recent = Recent{first.Since, int64(first.Calls), int64(first.Calls), first.Reason}
	}
}

func recent(e *detect.Engine) Recent {
	for _, last := range slices.Backward(e.Between(e.Now.Add(-detect.Lately), time.Time{})) {
		if last.Lost().N <= 0 {
			continue
		}
		entries := e.Between(e.Now.Add(-max(recentSpan, e.Now.Sub(last.Start))), time.Time{})
		counts := timeline.CountsOf(entries)
		r := Recent{Since: entries[0].Start}
		if r.Unanswered, r.Calls = Lost(counts); r.Unanswered > 0 {
			r.Reason = MainReason(counts)
		}
		return r
	}
	return Recent{}
}
