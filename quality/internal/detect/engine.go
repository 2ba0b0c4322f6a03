package detect

import (
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// A figure is judged if it has MinCalls in the periods that began within Lately:
// today and yesterday, with slack for days of 23 hours.
const (
	MinCalls = 20
	Lately   = 2*timeline.Day - 2*time.Hour
)

// An Engine is one engine's history, ready to be examined.
type Engine struct {
	timeline.History
	Name string
	Now  time.Time

	fleet *Fleet
	outages

	// Scratch space.
	learner  learner
	detector detector
	series   timeline.Series
}

// A Result is what the stats show of one figure. Its Baseline and Series are
// valid until the engine's next Examine.
type Result struct {
	Episodes []Episode
	Gap      Gap       // why the figure cannot be judged now, or ""
	Baseline *Baseline // nil with too little history
	Series   *timeline.Series
}

// A Gap names what keeps a figure from being judged.
type Gap string

// The gaps. Their names are public, as quality.Unjudged's reasons.
const (
	NoDetail       Gap = "no_detail"
	ShortHistory   Gap = "short_history"
	FewCalls       Gap = "few_calls"
	StatsStopped   Gap = "stats_stopped"
	InChain        Gap = "in_chain"
	QueriesChanged Gap = "queries_changed"
	LittleOverlap  Gap = "little_overlap"
	PeerFell       Gap = "peer_fell"
)

// An Episode is a time in which one figure was bad, by one kind of evidence. The
// episodes of a figure can overlap.
type Episode struct {
	Figure       timeline.Figure
	Kind         Kind
	Since, Until time.Time // Until is zero while the episode lasts
	Resolution   timeline.Resolution
	Value, Usual float64 // Usual is zero if unknown

	Calls   float64           // in a streak
	Entries []*timeline.Entry // those that show why calls were lost

	last *timeline.Period // the last bad one
}

// A Kind is the evidence for an episode. A later kind says more than an earlier one.
type Kind uint8

// The kinds.
const (
	Burst     Kind = iota // calls were lost, but too briefly for the other kinds
	Mostly                // most calls failed
	Worse                 // the figure was worse than usual
	Mending               // answers are back after a streak, but too few to be sure
	Suspended             // the gate refuses every call now
	Streak                // every call failed
	Paused                // an operator suspended the engine
)

// Open reports whether the episode still lasts.
func (e *Episode) Open() bool { return e.Until.IsZero() }

// Covers reports whether some of a period lies in the episode.
func (e *Episode) Covers(p *timeline.Period) bool {
	return p.End().After(e.Since) && (e.Open() || p.Start.Before(e.last.End()))
}

func newEpisode(f timeline.Figure, kind Kind, first, last *timeline.Period) Episode {
	return Episode{Figure: f, Kind: kind, Since: first.Start, Resolution: first.Resolution, last: last}
}

var gauges = [...]*gauge{
	timeline.Traffic: &trafficGauge, timeline.Latency: &latencyGauge, timeline.Agreement: &agreementGauge,
	timeline.Results: &yieldGauge, timeline.Score: &yieldGauge,
	timeline.Empty: &shareGauge, timeline.OffTopic: &offTopicGauge, timeline.Partial: &shareGauge,
	timeline.Unanswered: &failureGauge, timeline.Errors: &failureGauge, timeline.Blocked: &failureGauge, timeline.RateLimited: &failureGauge,
}

// Examine finds the episodes of one figure.
func (e *Engine) Examine(f timeline.Figure) Result {
	r := Result{Series: &e.series}
	if f == timeline.Traffic {
		e.ExtractTraffic(e.fleet.pace, r.Series)
	} else {
		e.Extract(f, r.Series)
	}

	unusual := e.lossy
	if !f.IsFailure() {
		r.Episodes = e.streaks(f)
		unusual = periodsOf(r.Episodes)
	}
	// An engine may rest at weekends, so its silence is judged only after a week.
	if f != timeline.Traffic || len(r.Series.Days) > leastDays {
		r.Baseline = e.learner.learn(gauges[f], r.Series.Without(unusual), e.Now)
	}
	samples := r.Series.Timeline
	if len(e.explained) > 0 && (f.IsFailure() || f == timeline.Latency) {
		samples = slices.DeleteFunc(slices.Clone(samples), func(s Sample) bool { return e.explained[s.Period] })
	}
	if r.Baseline != nil {
		r.Episodes = append(r.Episodes, e.detect(f, samples, r.Baseline, Worse)...)
	}
	if f == timeline.Unanswered {
		r.Episodes = slices.Concat(r.Episodes, e.detect(f, samples, &worstUsual, Mostly), e.down, e.bursts(r.Baseline), e.pauses())
	}

	r.Gap = e.gap(f, &r)
	for i := range r.Episodes {
		if episode := &r.Episodes[i]; episode.Open() && (e.fleet.Over || e.Now.Sub(episode.last.Start) > Lately) {
			episode.Until = episode.last.End() // no recent call shows it
		}
	}
	r.Episodes = slices.DeleteFunc(r.Episodes, func(episode Episode) bool {
		excuse := e.excuse(&episode)
		if excuse != "" && episode.Open() {
			r.Gap = excuse
		}
		return excuse != ""
	})
	return r
}

func (e *Engine) gap(f timeline.Figure, r *Result) Gap {
	recent := timeline.Total(timeline.From(r.Series.Timeline, e.Now.Add(-Lately))).N
	switch {
	case recent == 0 && f.NeedsDetail() && e.TotalsOnly:
		return NoDetail
	case f == timeline.Agreement && timeline.Total(r.Series.Days).Value() < minAgreement:
		return LittleOverlap
	case recent < MinCalls && e.Chained && !f.IsFailure():
		return InChain
	case recent < MinCalls:
		return FewCalls
	case r.Baseline == nil:
		return ShortHistory
	default:
		return ""
	}
}

// excuse returns why an episode may not be the engine's doing, or "".
func (e *Engine) excuse(episode *Episode) Gap {
	switch {
	case e.mayBeRhythm(episode):
		return ShortHistory
	case followsQueries(episode) && queriesChanged(e.fleet.empties(), episode.Since):
		return QueriesChanged
	case episode.Figure == timeline.Agreement:
		return excuseAgreement(e.Name, episode, e.fleet.compared(), e.Now)
	default:
		return ""
	}
}

// detect returns the faults that the CUSUM finds against a baseline.
func (e *Engine) detect(f timeline.Figure, samples []Sample, b *Baseline, kind Kind) (episodes []Episode) {
	e.detector.Baseline, e.detector.now = b, e.Now
	for _, fault := range e.detector.faults(samples) {
		shown := fault.samples
		episode := newEpisode(f, kind, shown[0].Period, shown[len(shown)-1].Period)
		if fault.over != nil {
			episode.Until = fault.over.Start
		} else if f != timeline.Traffic {
			// Its value now includes any outage that it has grown into.
			shown = b.latest(slices.DeleteFunc(slices.Clone(timeline.From(e.series.Timeline, episode.Since)), func(s Sample) bool {
				return s.Start.After(episode.last.Start) && (!f.IsFailure() || !e.explained[s.Period])
			}))
		}
		all := b.stretch(shown...)
		episode.Value = all.Value()
		if kind == Worse {
			episode.Usual = all.usualValue()
		}
		if f == timeline.Traffic {
			episode.Value, episode.Usual = math.Round(all.Sum), math.Round(all.usual)
		} else if f.IsShare() {
			episode.Value = clamp(episode.Value, 0, 1)
		}
		if f.IsFailure() {
			episode.Entries = e.Between(shown[0].Start, shown[len(shown)-1].End())
		}
		episodes = append(episodes, episode)
	}
	return episodes
}

func periodsOf(episodes []Episode) map[*timeline.Period]bool {
	periods := map[*timeline.Period]bool{}
	for _, episode := range episodes {
		for _, entry := range episode.Entries {
			periods[&entry.Period] = true
		}
	}
	return periods
}
