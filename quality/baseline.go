package quality

import (
	"math"
	"slices"
	"time"
)

const (
	// The least history that makes a baseline. Six fields need a week, because
	// they do not show how much of a day's change is chance.
	leastCalls   = 100
	leastPeriods = 2
	leastDays    = 7

	// newNormal is how long a change lasts before it is usual: half the history.
	newNormal = HistoryDays / 2 * day

	// outlier is how many deviations put a period beyond learning from.
	outlier = 3.5

	// medianOfNormal is how many deviations from their mean half of normal values lie within.
	medianOfNormal = 0.674
)

// A baseline is what is usual for one signal of one engine.
type baseline struct {
	*gauge
	level   float64
	weekday [7]float64            // what the level is multiplied by on each weekday
	hour    [wholeDay + 1]float64 // and in each hour of the day

	days, calls float64 // of the history behind it
	onlyDays    bool    // it has no hours or minutes, as with six fields

	// noise returns each resolution's, which is zero where too little is known. Most
	// signals never come near a fault, so it is learned only when asked for.
	noise func() *noises
}

// flat returns a baseline that has no rhythm, and only the gauge's least noise.
func flat(g *gauge, level float64) baseline {
	b := baseline{gauge: g, level: level, calls: math.Inf(1), noise: func() *noises { return &noNoise }}
	for i := range b.weekday {
		b.weekday[i] = 1
	}
	for i := range b.hour {
		b.hour[i] = 1
	}
	return b
}

func (b *baseline) usual(p *period) float64 {
	usual := b.level * b.weekday[p.weekday] * b.hour[p.hour]
	if b.scale == shareScale && usual > 1 {
		return 1
	}
	return usual
}

// A learner learns baselines. It holds only scratch space.
type learner struct {
	baseline  baseline
	alike     []sample
	blocks    []sample
	values    []float64
	residuals []float64
}

// learn returns what is usual for x, or nil if its history is too short. The
// latest period is still under way, and is left out. So is a lasting fault.
// The baseline is valid until l or x is used again.
func (l *learner) learn(g *gauge, x *series, now time.Time) *baseline {
	past, least, daily := x.days, leastPeriods, len(x.days) > leastDays
	onlyDays := !slices.ContainsFunc(x.timeline, func(s sample) bool { return s.resolution != byDay })
	switch {
	case onlyDays:
		least = leastDays
	case !daily:
		past = x.timeline
	}
	if len(past) <= least {
		return nil
	}
	n := beforeFault(g, past[:len(past)-1], least, now)
	end, past := past[n].start, past[:n]
	calls := total(past).n
	if calls < leastCalls {
		return nil
	}

	b := &l.baseline
	*b = flat(g, 0)
	b.days, b.calls, b.onlyDays = float64(end.Sub(past[0].start))/float64(day), calls, onlyDays
	if !daily {
		past = l.inBlocks(past)
	}
	l.learnLevel(b, past)
	if daily {
		l.learnWeekdays(b, past)
	}
	learned := x.timeline[:len(x.timeline)-len(from(x.timeline, end))]
	learnHours(b, learned)

	var known *noises
	b.noise = func() *noises {
		if known == nil {
			known = &noises{byDay: l.spread(b, past), byHour: l.jumps(b, learned, byHour), byMinute: l.jumps(b, learned, byMinute)}
			if hourly := known[byHour]; hourly.calls > 0 {
				// An engine that has hours to learn from has its minutes only after them. The
				// hours bound the minutes' noise, or a fault that comes and goes would hide itself.
				known[byMinute] = l.jumps(b, x.timeline, byMinute)
				known[byMinute].variance = min(known[byMinute].variance, 2*hourly.variance)
			}
		}
		return known
	}
	return b
}

// beforeFault returns how many of the samples came before any lasting change for
// the worse. It splits them where the means of the two parts differ most surely,
// for as long as the later part is beyond the limit. The earlier part keeps a
// quarter of the calls, so that a lucky start is not the standard for ever.
func beforeFault(g *gauge, samples []sample, least int, now time.Time) int {
	enough := max(total(samples).n/4, leastCalls)
	for {
		whole := total(samples)
		var early, bestEarly ratio
		best, bestScore := 0, 0.0
		for i := 1; i < len(samples); i++ {
			early.add(samples[i-1].ratio)
			if i < least || early.n < enough {
				continue
			}
			if lack := g.worse * (whole.sum*early.n - early.sum*whole.n); lack > 0 {
				if score := lack * lack / (early.n * (whole.n - early.n)); score > bestScore {
					best, bestScore, bestEarly = i, score, early
				}
			}
		}
		if best == 0 || now.Sub(samples[best].start) > newNormal ||
			g.worse*(total(samples[best:]).value()-g.limit(bestEarly.value())) <= 0 {
			return len(samples)
		}
		samples = samples[:best]
	}
}

// inBlocks joins a young engine's hours and minutes into some twenty samples of
// like size, which stand in for the days that it does not have yet.
func (l *learner) inBlocks(samples []sample) []sample {
	size := max(total(samples).n/20, callsForTails)
	l.blocks = l.blocks[:0]
	for _, s := range samples {
		if n := len(l.blocks); n > 0 && l.blocks[n-1].n < size {
			l.blocks[n-1].add(s.ratio)
		} else {
			l.blocks = append(l.blocks, sample{&anyDay, s.ratio})
		}
	}
	return l.blocks
}

var anyDay = period{resolution: byDay, hour: wholeDay}

// learnLevel takes the mean of the samples that are not far from their median.
func (l *learner) learnLevel(b *baseline, samples []sample) {
	l.values = l.values[:0]
	for _, s := range samples {
		l.values = append(l.values, s.value())
	}
	b.level = median(l.values)
	near := l.measure(b, samples)
	var kept ratio
	for i, s := range samples {
		if math.Abs(l.residuals[i]) <= near {
			kept.add(s.ratio)
		}
	}
	if kept.n > 0 {
		b.level = kept.value()
	}
}

// measure sets l.residuals to the samples' residuals, scaled to one call, and
// returns the size beyond which one is an outlier.
func (l *learner) measure(b *baseline, samples []sample) (near float64) {
	l.values, l.residuals = l.values[:0], l.residuals[:0]
	for _, s := range samples {
		r := b.residual(s.ratio, b.usual(s.period)) * math.Sqrt(s.n)
		l.values, l.residuals = append(l.values, math.Abs(r)), append(l.residuals, r)
	}
	return outlier * max(median(l.values)/medianOfNormal, b.unit(b.level)*b.callNoise)
}
