package quality

import (
	"math"
	"slices"
)

// A Calibration says how to treat one engine's results when merging them with
// others'. It comes from the engine's health, not from relevance judgments.
type Calibration struct {
	Engine string `json:"engine"`
	State  State  `json:"state"`

	// Weight is the trust in the engine, from 0.01 to 1. Multiply its
	// votes by it. Neutral is 1: give that to an engine that has no stats.
	Weight float64 `json:"weight"`

	// ScoreScale multiplies the engine's scores so that its usual mean score
	// becomes 1 (or -1). It is 1 when that mean is unknown.
	ScoreScale float64 `json:"score_scale"`

	// Weight is the product of these, each from 0 to 1.
	Reliability float64 `json:"reliability"` // below 1 if many recent calls failed or were off topic
	Health      float64 `json:"health"`      // below 1 while there is a finding
	Trust       float64 `json:"trust"`       // learned from the hits that users chose; 1 without feedback
}

const (
	// minWeight is less than the gap between the first two ranks in
	// reciprocal-rank fusion with k = 60. Results stay, as a last resort.
	minWeight = 0.01

	// priorCalls is how many perfect calls every engine is credited with.
	priorCalls = 50
)

// reliability falls below 1 only when more than one recent call in twenty
// fails, or most results are off topic. Fusion's ranks lie under 2% apart, so
// smaller differences between healthy engines would reorder results for nothing.
func (j *judge) reliability() float64 {
	failed := j.recentShare(Errors) + j.recentShare(Blocked) + j.recentShare(RateLimited)
	offTopic := min(1, j.recentShare(OffTopic)/max(1-j.recentShare(Empty), 0.01))
	return min(1, max(0, 1-failed)/0.95) * square(min(1, 2*(1-offTopic)))
}

// recentShare returns a share over the last 1,000 calls or so, within a week,
// shrunk toward zero when there are few.
func (j *judge) recentShare(s Signal) float64 {
	periods := j.days
	if j.latest != nil && hoursCover(j.latest) {
		periods = j.hours
	}
	var sum, calls float64
	for _, p := range slices.Backward(periods) {
		if calls >= 1000 || j.now.Sub(p.start) > 7*day {
			break
		}
		periodSum, periodCalls := s.of(&p)
		sum, calls = sum+periodSum, calls+periodCalls
	}
	return min(max(sum/(calls+priorCalls), 0), 1)
}

// health is 1 without findings, and otherwise follows the worst of them. Wrong
// results push right ones down, so they cost far more than missing ones.
func health(findings []Finding) float64 {
	worst := 1.0
	for _, f := range findings {
		kept := 1.0
		switch f.Signal {
		case OffTopic:
			kept = math.Pow((1-f.Value)/(1-f.Usual), 4)
		case Score:
			kept = math.Pow(max(0, 1-(f.Usual-f.Value)/math.Abs(f.Usual)), 4)
		case Results:
			kept = f.Value / f.Usual
		case Empty:
			kept = (1 - f.Value) / (1 - f.Usual)
		default: // what does arrive is as good as ever
		}
		worst = min(worst, 0.8*kept)
	}
	return worst
}

// scoreScale uses the days outside any lasting fault, so that it does not
// scale a collapsed score back up.
func (j *judge) scoreScale() float64 {
	j.walkDays(Score, nil)
	var sum, answers float64
	for _, s := range j.byDay.past {
		sum, answers = sum+s.value*s.calls, answers+s.calls
		if empty, known := Empty.ofDay(s.day); known > 0 {
			answers -= s.calls * empty / known
		}
	}
	if answers < minCalls || sum == 0 {
		return 1
	}
	return answers / math.Abs(sum)
}
