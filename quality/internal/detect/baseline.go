package detect

import (
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

const (
	// The least history that makes a baseline. Daily totals need a week, because
	// they do not show how much of a day's change is chance.
	leastCalls   = 100
	leastPeriods = 2
	leastDays    = 7

	// newNormal is how long a change lasts before it is usual: half the history.
	newNormal = timeline.HistoryDays / 2 * timeline.Day

	// outlier is the robust z-score beyond which a period is not learned from.
	outlier = 3.5

	// madOfNormal is the median absolute deviation (MAD) of the standard normal distribution.
	madOfNormal = 0.674
)

// A Baseline is the usual level of one figure of one engine, with its weekly and
// daily rhythms and its noise.
type Baseline struct {
	*gauge
	level   float64
	weekday [7]float64                     // the level's factor on each weekday
	hour    [timeline.WholeDay + 1]float64 // and in each hour of the day

	days, calls float64 // of the history behind it
	onlyDays    bool    // the history has only daily totals

	// noise returns the noise at each resolution, which is zero where too little is
	// known. Most figures never come near a fault, so it is learned only on demand.
	noise func() *noises
}

// flat returns a baseline that has no rhythm, and only the gauge's least noise.
func flat(g *gauge, level float64) Baseline {
	b := Baseline{gauge: g, level: level, calls: math.Inf(1), noise: func() *noises { return &noNoise }}
	for i := range b.weekday {
		b.weekday[i] = 1
	}
	for i := range b.hour {
		b.hour[i] = 1
	}
	return b
}

// Level returns the usual value, apart from the rhythms.
func (b *Baseline) Level() float64 { return b.level }

func (b *Baseline) usual(p *timeline.Period) float64 {
	usual := b.level * b.weekday[p.Weekday] * b.hour[p.Hour]
	if b.scale == shareScale && usual > 1 {
		return 1
	}
	return usual
}

// A learner learns baselines. It holds only scratch space.
type learner struct {
	baseline  Baseline
	alike     []Sample
	blocks    []Sample
	values    []float64
	residuals []float64
}

// learn returns the baseline of x, or nil if its history is too short. The
// latest period is still under way, and is left out. So is a lasting fault.
// The baseline is valid until l or x is used again.
func (l *learner) learn(g *gauge, x *timeline.Series, now time.Time) *Baseline {
	past, least, daily := x.Days, leastPeriods, len(x.Days) > leastDays
	onlyDays := !slices.ContainsFunc(x.Timeline, func(s Sample) bool { return s.Resolution != timeline.ByDay })
	switch {
	case onlyDays:
		least = leastDays
	case !daily:
		past = x.Timeline
	}
	if len(past) <= least {
		return nil
	}
	n := beforeFault(g, past[:len(past)-1], least, now)
	end, past := past[n].Start, past[:n]
	calls := timeline.Total(past).N
	if calls < leastCalls {
		return nil
	}

	b := &l.baseline
	*b = flat(g, 0)
	b.days, b.calls, b.onlyDays = float64(end.Sub(past[0].Start))/float64(timeline.Day), calls, onlyDays
	if !daily {
		past = l.inBlocks(past)
	}
	l.learnLevel(b, past)
	if daily {
		l.learnWeekdays(b, past)
	}
	learned := timeline.Before(x.Timeline, end)
	learnHours(b, learned)

	var known *noises
	b.noise = func() *noises {
		if known == nil {
			known = &noises{timeline.ByDay: l.spread(b, past), timeline.ByHour: l.jumps(b, learned, timeline.ByHour), timeline.ByMinute: l.jumps(b, learned, timeline.ByMinute)}
			if hourly := known[timeline.ByHour]; hourly.calls > 0 {
				// An engine that has hours to learn from has its minutes only after them. The
				// hours bound the minutes' noise, or a fault that comes and goes would hide itself.
				known[timeline.ByMinute] = l.jumps(b, x.Timeline, timeline.ByMinute)
				known[timeline.ByMinute].variance = min(known[timeline.ByMinute].variance, 2*hourly.variance)
			}
			if g == &failureGauge {
				// Minutes in which failures cluster are incidents, however often they come.
				known[timeline.ByMinute].variance = 0
			}
		}
		return known
	}
	return b
}

// beforeFault returns how many of the samples came before any lasting change for
// the worse. It is binary segmentation: it cuts at the likeliest change point, for as
// long as the later part is beyond the limit. The earlier part keeps a quarter of the
// calls, so that a lucky start is not the standard for ever, unless the change is
// beyond luck.
func beforeFault(g *gauge, samples []Sample, least int, now time.Time) int {
	enough := max(timeline.Total(samples).N/4, leastCalls)
	for {
		whole := timeline.Total(samples)
		var early, bestEarly Ratio
		best, bestScore := 0, 0.0
		for i := 1; i < len(samples); i++ {
			early.Add(samples[i-1].Ratio)
			sure := g.beyondLuck > 0 && early.N >= leastCalls && whole.Minus(early).Value()-early.Value() >= g.beyondLuck
			if i < least || early.N < enough && !sure {
				continue
			}
			if lack := g.worse * (whole.Sum*early.N - early.Sum*whole.N); lack > 0 {
				if score := lack * lack / (early.N * (whole.N - early.N)); score > bestScore {
					best, bestScore, bestEarly = i, score, early
				}
			}
		}
		if best == 0 || now.Sub(samples[best].Start) > newNormal ||
			g.worse*(timeline.Total(samples[best:]).Value()-g.limit(bestEarly.Value())) <= 0 {
			return len(samples)
		}
		samples = samples[:best]
	}
}

// inBlocks joins a young engine's hours and minutes into some twenty samples of
// like size, which stand in for the days that it does not have yet.
func (l *learner) inBlocks(samples []Sample) []Sample {
	size := max(timeline.Total(samples).N/20, callsForTails)
	l.blocks = l.blocks[:0]
	for _, s := range samples {
		if n := len(l.blocks); n > 0 && l.blocks[n-1].N < size {
			l.blocks[n-1].Add(s.Ratio)
		} else {
			l.blocks = append(l.blocks, Sample{Period: &anyDay, Ratio: s.Ratio})
		}
	}
	return l.blocks
}

var anyDay = timeline.Period{Resolution: timeline.ByDay, Hour: timeline.WholeDay}

// learnLevel takes the mean of the samples, without the outliers.
func (l *learner) learnLevel(b *Baseline, samples []Sample) {
	l.values = l.values[:0]
	for _, s := range samples {
		l.values = append(l.values, s.Value())
	}
	b.level = timeline.Median(l.values)
	near := l.measure(b, samples)
	var kept Ratio
	for i, s := range samples {
		if math.Abs(l.residuals[i]) <= near {
			kept.Add(s.Ratio)
		}
	}
	if kept.N > 0 {
		b.level = kept.Value()
	}
}

// measure sets l.residuals to the samples' residuals, scaled to one call, and
// returns the size beyond which a residual is an outlier, going by their MAD.
func (l *learner) measure(b *Baseline, samples []Sample) (near float64) {
	l.values, l.residuals = l.values[:0], l.residuals[:0]
	for _, s := range samples {
		r := b.residual(s.Ratio, b.usual(s.Period)) * math.Sqrt(s.N)
		l.values, l.residuals = append(l.values, math.Abs(r)), append(l.residuals, r)
	}
	return outlier * max(timeline.Median(l.values)/madOfNormal, b.unit(b.level)*b.callNoise)
}
