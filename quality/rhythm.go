package quality

import (
	"slices"
	"time"
)

// learnWeekdays sets a factor for weekends and one for working days, and then
// corrects it for each weekday that differs from its kind. Six weeks hold too few
// of any one weekday to show a mild rhythm.
func (l *learner) learnWeekdays(b *baseline, days []sample) {
	if b.level == 0 {
		return
	}
	variance := l.dayVariance(b, days)
	for _, weekend := range [...]bool{false, true} {
		l.alike = slices.DeleteFunc(append(l.alike[:0], days...), func(d sample) bool { return isWeekend(d.weekday) != weekend })
		if len(l.alike) <= 2 { // one weekend may have been an incident
			continue
		}
		kind := *b
		l.learnLevel(&kind, l.alike)
		factor := shrink(kind.level/b.level, variance/float64(len(l.alike))/2)
		for weekday := range uint8(7) {
			if isWeekend(weekday) == weekend {
				b.weekday[weekday] = factor
			}
		}
	}

	var slots [7]slot
	for _, d := range days {
		if usual := b.level * b.weekday[d.weekday]; usual != 0 {
			slots[d.weekday].add(d.value()/usual, d.n)
		}
	}
	for i := range slots {
		// Seven factors have many chances to stray, so each needs more evidence.
		factor, _ := slots[i].middle()
		b.weekday[i] *= shrink(factor, 3*variance/slots[i].count)
	}
}

func isWeekend(weekday uint8) bool {
	return time.Weekday(weekday) == time.Saturday || time.Weekday(weekday) == time.Sunday
}

// dayVariance returns the variance of a day, as a multiple of the level. It goes
// by how far each day is from the one a week before, which no rhythm changes.
func (l *learner) dayVariance(b *baseline, days []sample) float64 {
	var latest [7]*sample
	l.values = l.values[:0]
	for i := range days {
		d := &days[i]
		if earlier := latest[d.weekday]; earlier != nil {
			l.values = append(l.values, square((d.value()-earlier.value())/b.level)/2)
		}
		latest[d.weekday] = d
	}
	least := b.factorVariance(total(days).n / float64(len(days)))
	if len(l.values) == 0 {
		return least
	}
	return max(median(l.values)/square(medianOfNormal), least)
}

// learnHours sets the factor of each hour of the day that has been seen twice,
// by comparing hours with the other hours of their day.
func learnHours(b *baseline, timeline []sample) {
	if b.level == 0 {
		return
	}
	var slots [wholeDay]slot
	for len(timeline) > 0 {
		n := 1
		for n < len(timeline) && timeline[n].date == timeline[0].date {
			n++
		}
		if ofDay := total(timeline[:n]); ofDay.sum != 0 {
			scale := ofDay.n / ofDay.sum
			for _, h := range timeline[:n] {
				if h.resolution == byHour {
					slots[h.hour].add(h.value()*scale, h.n)
				}
			}
		}
		timeline = timeline[n:]
	}
	for i := range slots {
		factor, variance := slots[i].middle()
		b.hour[i] = shrink(factor, max(variance, b.factorVariance(slots[i].calls/slots[i].count))/slots[i].count)
	}
}

// factorVariance returns the least variance of the mean of so many calls, as a
// multiple of the level. Without it a rare event that happens never to have come
// at some hour would be taken never to come then.
func (b *baseline) factorVariance(calls float64) float64 {
	switch b.scale {
	case shareScale:
		return square(2*b.callNoise) * (1 - b.level) / b.level / calls
	case rootScale:
		return square(2*b.callNoise) / calls
	default:
		return square(b.callNoise) / calls
	}
}

// shrink keeps as much of a factor's distance from 1 as its variance does not explain.
func shrink(factor, variance float64) float64 {
	if explained := 2 * variance / square(factor-1); explained < 1 {
		return 1 + (factor-1)*(1-explained*explained)
	}
	return 1
}

// A slot gathers the factors seen on one weekday, or in one hour of the day.
type slot struct{ count, calls, sum, squares, low, high float64 }

func (s *slot) add(factor, calls float64) {
	if s.count == 0 {
		s.low, s.high = factor, factor
	}
	s.low, s.high = min(s.low, factor), max(s.high, factor)
	s.count, s.calls, s.sum, s.squares = s.count+1, s.calls+calls, s.sum+factor, s.squares+factor*factor
}

// middle returns the mean and variance of the factors without the highest and
// the lowest, so that one incident never makes a rhythm. Of two factors it
// returns the one nearer to 1.
func (s *slot) middle() (mean, variance float64) {
	switch {
	case s.count < 2:
		return 1, 0
	case s.count == 2:
		return clamp(1, s.low, s.high), square(s.high-s.low) / 2
	}
	mean = (s.sum - s.low - s.high) / (s.count - 2)
	return mean, max((s.squares-square(s.low)-square(s.high))/(s.count-2)-mean*mean, 0)
}
