package detect

import (
	"iter"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

const (
	// The least history that makes a baseline. Daily totals need a week, because they do
	// not show how much of a day's change is chance. So does traffic, which may rest at weekends.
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
	Level   float64     // the usual value, apart from the rhythms
	weekday [7]float64  // the part of the level that each weekday adds
	hour    [24]float64 // and each hour of the day

	now         time.Time
	days, calls float64 // of the history behind it
	onlyDays    bool    // the history has only daily totals

	leeways map[*timeline.Period]float64 // what a young engine's possible rhythms add to the limit

	// Most figures never come near a fault, so their noise is learned only on demand.
	noise func() noises
}

func (b *Baseline) usual(p *timeline.Period) float64 {
	usual := b.Level * (1 + b.weekday[p.Weekday])
	if p.Resolution != timeline.ByDay {
		usual *= 1 + b.hour[p.Hour]
	}
	if b.scale == shareScale {
		return min(usual, 1)
	}
	return usual
}

// learn returns the baseline of a figure, or nil if its history is too short. The
// latest period is still under way, and is left out. So are unusual periods and a lasting fault.
func learn(f timeline.Figure, samples []sample, unusual periodSet, now time.Time) *Baseline {
	if n := len(samples) - 1; n > 0 { // the latest sample stays for now, to mark where the past ends
		samples = append(unusual.removedFrom(samples[:n]), samples[n])
	}
	b := &Baseline{gauge: gauges[f], now: now}
	b.onlyDays = !slices.ContainsFunc(samples, func(s sample) bool { return s.Resolution != timeline.ByDay })

	// The past is days or, for a young engine, its hours and minutes.
	past, least := timeline.Daily(samples), leastPeriods
	young := len(past) <= leastDays
	if young {
		past = samples
	}
	if b.onlyDays {
		least = leastDays
	}
	if len(past) <= least || young && f == timeline.Traffic {
		return nil
	}
	n := b.beforeFault(past[:len(past)-1], least)
	end, past := past[n].Start, past[:n]
	b.days, b.calls = float64(end.Sub(past[0].Start))/float64(timeline.Day), timeline.Total(past).N
	if b.calls < leastCalls {
		return nil
	}

	learned, days := timeline.Before(samples, end), past
	if young {
		past, days = inBlocks(past), timeline.Daily(learned)
	}
	b.Level = b.robustMean(past)
	if b.Level != 0 && !young {
		b.learnWeekdays(past)
	}
	b.learnHours(learned, days)
	b.noise = sync.OnceValue(func() noises { return b.learnNoise(f, past, learned, samples) })
	return b
}

// beforeFault returns how many of the samples came before any lasting change for
// the worse. It is binary segmentation: it cuts at the likeliest change point, for as
// long as the later part is beyond the limit. The earlier part keeps a quarter of the
// calls, so that a lucky start is not the standard for ever, unless the change is
// beyond luck.
func (b *Baseline) beforeFault(samples []sample, least int) int {
	enough := max(timeline.Total(samples).N/4, leastCalls)
	for {
		cut, early, late := changePoint(samples, func(i int, early, late ratio) float64 {
			change := b.worse * (late.Value() - early.Value())
			sure := b.beyondLuck > 0 && early.N >= leastCalls && change >= b.beyondLuck
			if i < least || early.N < enough && !sure {
				return 0
			}
			return change * math.Sqrt(early.N*late.N)
		})
		if cut == 0 || b.now.Sub(samples[cut].Start) > newNormal || b.worse*(late.Value()-b.limit(early.Value())) <= 0 {
			return len(samples)
		}
		samples = samples[:cut]
	}
}

// changePoint returns the cut of the samples that has the most evidence, with their
// totals before and after it. The cut is at 0 if no evidence is above zero.
func changePoint(samples []sample, evidence func(i int, early, late ratio) float64) (cut int, early, late ratio) {
	all, most := timeline.Total(samples), 0.0
	var before ratio
	for i := 1; i < len(samples); i++ {
		before.Add(samples[i-1].Ratio)
		if e := evidence(i, before, all.Minus(before)); e > most {
			cut, early, most = i, before, e
		}
	}
	return cut, early, all.Minus(early)
}

// inBlocks joins a young engine's hours and minutes into some twenty samples of
// like size, which stand in for the days that it does not have yet. A remainder joins
// the last block, since a few calls must not have a block's say in the median.
func inBlocks(samples []sample) (blocks []sample) {
	left := timeline.Total(samples).N
	size := max(left/20, callsForTails)
	for _, s := range samples {
		if n := len(blocks); n == 0 || blocks[n-1].N >= size && left >= size {
			blocks = append(blocks, sample{Period: &timeline.Period{Resolution: timeline.ByDay}})
		}
		blocks[len(blocks)-1].Add(s.Ratio)
		left -= s.N
	}
	return blocks
}

// robustMean returns the mean of the samples, without the outliers.
func (b *Baseline) robustMean(samples []sample) float64 {
	values := make([]float64, 0, timeline.HistoryDays)
	for _, s := range samples {
		values = append(values, s.Value())
	}
	median := timeline.Median(values)
	var sum ratio
	for s := range b.inliers(samples, func(*timeline.Period) float64 { return median }) {
		sum.Add(s.Ratio)
	}
	return sum.Value()
}

// inliers yields the samples that are not outliers, going by the MAD of their residuals.
func (b *Baseline) inliers(samples []sample, usual func(*timeline.Period) float64) iter.Seq[sample] {
	return func(yield func(sample) bool) {
		sizes := make([]float64, 0, timeline.HistoryDays)
		for _, s := range samples {
			sizes = append(sizes, math.Abs(b.residual(s.Ratio, usual(s.Period)))*math.Sqrt(s.N))
		}
		near := outlier * max(timeline.Median(sizes)/madOfNormal, b.unit(usual(samples[0].Period))*b.callNoise)
		for i, s := range samples {
			if sizes[i] <= near && !yield(s) {
				return
			}
		}
	}
}
