package quality

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A signal is judged if it has minCalls in the periods that began within
	// lately: today and yesterday, with slack for days of 23 hours.
	minCalls = 20
	lately   = 2*day - 2*time.Hour

	recentSpan    = 5 * time.Minute // of a Report's Recent
	recoveredSpan = day             // of its Recovered
)

// A judge judges one engine at a time, and reuses its memory for the next.
type judge struct {
	history
	pace *pace
	now  time.Time

	learner  learner
	series   series
	detector detector
	faults   []fault
	streaks  []streak
}

// assess returns the report on the engine that j has loaded, and the parts of
// its calibration that depend on no other engine. Neither has a state yet.
func (j *judge) assess(name string) (r Report, c Calibration, judged bool) {
	r = Report{Engine: name, Findings: []Finding{}, Unjudged: []Unjudged{}, Recovered: []Finding{}}
	c = Calibration{Engine: name, ScoreScale: 1}
	var outage *episode
	var episodes []episode
	var changed [numSignals]time.Time // when each signal's latest fault began or ended
	for _, s := range Signals() {
		v := j.verdict(s)
		episodes = append(episodes, v.episodes...)
		if e := v.recovered(j.now); e != nil && !slices.ContainsFunc(r.Recovered, e.repeats) {
			r.Recovered = append(r.Recovered, e.finding())
		}
		e := v.current(j.now)
		switch {
		case e != nil && (s != Latency || outage == nil): // an outage leaves no latency to judge
			r.Findings = append(r.Findings, e.finding())
			if s == Unanswered && e.kind == unbroken {
				outage = e
			}
		case v.unjudged == "":
			judged = judged || s != Traffic // that an engine is called says nothing of its answers
		case s != Agreement || len(j.series.timeline) > 0:
			r.Unjudged = append(r.Unjudged, Unjudged{s, v.unjudged})
		}
		changed[s] = v.changed(e)
		if s == Score {
			c.ScoreScale = scoreScale(v.baseline, j.series.timeline)
		}
	}

	if r.Down = outage != nil; r.Down {
		r.Recent = Recent{outage.Since, int64(outage.calls), int64(outage.calls), MainReason(sum(outage.entries))}
		slices.SortStableFunc(r.Findings, func(a, b Finding) int { return cmp.Compare(rank(a), rank(b)) })
	} else {
		r.Recent = recent(j.latestEntries())
		r.Findings = withoutRepeat(r.Findings)
	}
	r.Incidents = j.incidents(name, episodes)
	c.Reliability = j.reliability(&changed)
	return r, c, judged
}

// rank puts an outage before the findings that follow from it.
func rank(f Finding) int {
	if f.Signal == Unanswered {
		return 0
	}
	return 1
}

// withoutRepeat drops a finding on Unanswered if narrower ones say the same.
func withoutRepeat(findings []Finding) []Finding {
	var explained float64
	for _, f := range findings {
		if f.Signal != Unanswered && f.Signal.countsFailures() {
			explained += f.Value
		}
	}
	return slices.DeleteFunc(findings, func(f Finding) bool { return f.Signal == Unanswered && explained >= f.Value/2 })
}

// latestEntries returns those of the last few minutes, or else the last that has calls.
func (j *judge) latestEntries() []*entry {
	for _, e := range slices.Backward(j.timeline) {
		if e.tally[missed].n > 0 {
			start := j.now.Add(-recentSpan)
			if e.start.Before(start) {
				start = e.start
			}
			return j.between(start, time.Time{})
		}
	}
	return nil
}

func recent(entries []*entry) Recent {
	if len(entries) == 0 {
		return Recent{}
	}
	var all tally
	for _, e := range entries {
		all[Unanswered].add(e.tally[Unanswered])
		all[missed].add(e.tally[missed])
	}
	calls := all[all.unanswered()]
	r := Recent{Since: entries[0].start, Calls: int64(calls.n), Unanswered: int64(calls.sum)}
	if r.Unanswered > 0 {
		r.Reason = MainReason(sum(entries))
	}
	return r
}
