package quality

// learnWeekdays sets the factor of each weekday that has been seen twice.
func (l *learner) learnWeekdays(b *baseline, days []sample) {
	if b.level == 0 {
		return
	}
	var slots [7]slot
	for _, d := range days {
		slots[d.weekday].add(d.value()/b.level, 1)
	}
	// So few days show no noise of their own, so every weekday gets that of all
	// the days, as judged by how far each is from the one a week before.
	var latest [7]*sample
	l.values = l.values[:0]
	for i := range days {
		d := &days[i]
		if earlier := latest[d.weekday]; earlier != nil {
			l.values = append(l.values, square((d.value()-earlier.value())/b.level)/2)
		}
		latest[d.weekday] = d
	}
	if len(l.values) == 0 {
		return
	}
	const medianOfSquaredNormal = 0.455
	variance := median(l.values) / medianOfSquaredNormal
	for i := range slots {
		factor, _ := slots[i].middle()
		b.weekday[i] = shrink(factor, variance/slots[i].count)
	}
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
		b.hour[i] = shrink(factor, variance/slots[i].count)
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
type slot struct {
	count, weight, sum, squares float64
	low, high                   weighted
}

type weighted struct{ factor, weight float64 }

func (s *slot) add(factor, weight float64) {
	if s.count == 0 || factor < s.low.factor {
		s.low = weighted{factor, weight}
	}
	if s.count == 0 || factor >= s.high.factor {
		s.high = weighted{factor, weight}
	}
	s.count++
	s.weight += weight
	s.sum += weight * factor
	s.squares += weight * factor * factor
}

// middle returns the mean and variance of the factors without the highest and
// the lowest, so that one incident never makes a rhythm. Of two factors it
// returns the one nearer to 1.
func (s *slot) middle() (mean, variance float64) {
	switch {
	case s.count < 2:
		return 1, 0
	case s.count == 2:
		return clamp(1, s.low.factor, s.high.factor), square(s.high.factor-s.low.factor) / 2
	}
	lo, hi := s.low, s.high
	weight := s.weight - lo.weight - hi.weight
	mean = (s.sum - lo.weight*lo.factor - hi.weight*hi.factor) / weight
	squares := (s.squares - lo.weight*square(lo.factor) - hi.weight*square(hi.factor)) / weight
	return mean, max(squares-mean*mean, 0)
}
