package detect

import (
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

// An Engine is one engine of a fleet, ready to be examined.
type Engine struct {
	*timeline.History
	*Fleet
	Name string
	outages
}

// Engine returns the engine of that name.
func (f *Fleet) Engine(name string) *Engine {
	e := &Engine{History: timeline.New(f.days[name], f.Now), Fleet: f, Name: name}
	e.findOutages()
	return e
}

// A Result is what the stats show of one figure.
type Result struct {
	Samples  []timeline.Sample
	Baseline *Baseline // nil with too little history
	Episodes []Episode
	Gap      Gap // why the figure cannot be judged now, or ""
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

// Examine finds the episodes of one figure.
func (e *Engine) Examine(f timeline.Figure) (r Result) {
	if f == timeline.Traffic {
		r.Samples = e.Traffic(e.pace)
	} else {
		r.Samples = e.Samples(f)
	}
	var found []Episode
	unusual := e.lossy
	if !f.IsFailure() {
		found, unusual = e.streaks(f)
	}
	if r.Baseline = learn(f, r.Samples, unusual, e.Now); r.Baseline != nil {
		r.Baseline.leeways = e.leeways(r.Baseline, r.Samples)
		found = append(found, e.faults(f, r.Samples, r.Baseline)...)
	}
	if f == timeline.Unanswered {
		found = append(found, e.lostCalls(r.Samples, r.Baseline)...)
	}

	r.Gap = e.gap(f, &r)
	for _, episode := range found {
		if episode.Open() && (e.past || e.Now.Sub(episode.last.Start) > Lately) {
			episode.Until = episode.last.End() // no recent call shows it
		}
		if excuse := e.excuse(&episode); excuse == "" {
			r.Episodes = append(r.Episodes, episode)
		} else if episode.Open() {
			r.Gap = excuse
		}
	}
	if e.Stopped {
		r.Gap = StatsStopped
	}
	return r
}

func (e *Engine) gap(f timeline.Figure, r *Result) Gap {
	recent := timeline.Total(timeline.From(r.Samples, e.Now.Add(-Lately))).N
	switch {
	case recent == 0 && f.NeedsDetail() && e.TotalsOnly:
		return NoDetail
	case f == timeline.Agreement && timeline.Total(r.Samples).Value() < minAgreement:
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
	case followsQueries(episode) && e.queriesChanged(episode.Since):
		return QueriesChanged
	case episode.Figure == timeline.Agreement && episode.Usual < minAgreement:
		return LittleOverlap
	case episode.Figure == timeline.Agreement && !e.fellMost(episode):
		return PeerFell
	default:
		return ""
	}
}

// A periodSet holds periods of one engine's timeline.
type periodSet map[*timeline.Period]bool

func (set periodSet) add(entries ...*entry) {
	for _, e := range entries {
		set[&e.Period] = true
	}
}

// removedFrom returns the samples of other periods.
func (set periodSet) removedFrom(samples []sample) []sample {
	if len(set) == 0 {
		return samples
	}
	return slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return set[s.Period] })
}
