package quality

import (
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/detect"
	"github.com/otelsearch/otelsearch/quality/internal/incident"
	"github.com/otelsearch/otelsearch/quality/internal/timeline"
	"github.com/otelsearch/otelsearch/stats"
)

const (
	recentSpan    = 5 * time.Minute // of a Report's Recent
	recoveredSpan = timeline.Day    // of its Recovered
)

// assessEngine judges one engine of a fleet. The gate may be zero.
func assessEngine(fleet *detect.Fleet, name string, gate stats.Gate) (Report, Calibration) {
	e := fleet.Load(name)
	defer e.Release()
	r, c := Report{Engine: name, State: InsufficientData, Unjudged: []Unjudged{}}, Calibration{Engine: name}
	var episodes []detect.Episode
	for _, s := range Signals() {
		result := e.Examine(s.figure())
		episodes = append(episodes, result.Episodes...)
		if fleet.Stopped {
			result.Gap = detect.StatsStopped
		}
		switch {
		case result.Gap == "" && s != Traffic: // that an engine is called says nothing of its answers
			r.State = Healthy
		case result.Gap != "" && (s != Agreement || len(result.Series.Timeline) > 0):
			r.Unjudged = append(r.Unjudged, Unjudged{s, string(result.Gap)})
		}
		if s == Score {
			c.ScoreScale = scoreScale(&result)
		}
	}

	// The weight goes by the stats alone. A suspension can be over within a second,
	// and the engine's answers are then as good as ever.
	r.setIncidents(e, episodes, stats.Gate{})
	c.weigh(fleet, e, &r, episodes)
	if gate.Suspension != nil || gate.Quotas != nil {
		r.setIncidents(e, episodes, gate)
	}

	if i := r.Current(); i != nil {
		if r.State = Degraded; i.Operator {
			r.State = Paused
		}
	}
	r.Unjudged = slices.DeleteFunc(r.Unjudged, func(u Unjudged) bool { return slices.ContainsFunc(r.Findings, u.Signal.shows) })
	c.State = r.State
	return r, c
}

func (s Signal) shows(f Finding) bool { return f.Signal == s }

// setIncidents sets the incidents, and the fields that are views of them.
func (r *Report) setIncidents(e *detect.Engine, episodes []detect.Episode, gate stats.Gate) {
	r.Incidents, r.Findings, r.Recovered, r.Recent = []Incident{}, []Finding{}, []Finding{}, recent(e)
	for _, joined := range incident.Join(e, episodes, gate) {
		i := newIncident(r.Engine, &joined, gate)
		r.Incidents = append(r.Incidents, i)
		switch {
		case i.Open():
			r.Findings, r.Down = i.Findings, i.Down
			if outage := joined.Findings[0]; i.Down && outage.Calls > 0 {
				r.Recent = Recent{outage.Since, int64(outage.Calls), int64(outage.Calls), outage.Reason}
			}
		case e.Now.Sub(i.End) <= recoveredSpan && !i.Operator:
			for _, f := range i.Findings {
				r.Recovered = append(slices.DeleteFunc(r.Recovered, f.Signal.shows), f)
			}
		}
	}
}

func recent(e *detect.Engine) Recent {
	for _, last := range slices.Backward(e.Between(e.Now.Add(-detect.Lately), time.Time{})) {
		if last.Lost().N <= 0 {
			continue
		}
		entries := e.Between(e.Now.Add(-max(recentSpan, e.Now.Sub(last.Start))), time.Time{})
		counts := timeline.Sum(entries)
		r := Recent{Since: entries[0].Start}
		if r.Unanswered, r.Calls = Lost(counts); r.Unanswered > 0 {
			r.Reason = MainReason(counts)
		}
		return r
	}
	return Recent{}
}
