package quality

import "time"

// worstUsual is the greatest unanswered share that can be usual. Its limit is one half.
var worstUsual = flat(&shareGauge, 0.45)

// A verdict is what the stats show of one signal.
type verdict struct {
	baseline *baseline // nil with too little history; valid until the next verdict
	episodes []episode // earliest first
	unjudged string    // why the signal cannot be judged now, or ""
}

// An episode is a fault, whether or not it lasts. Its Text is written only if it is reported.
type episode struct {
	Finding
	first, last *period // the bad ones
	kind        episodeKind
	calls       float64 // in a streak
	entries     []*entry
}

type episodeKind uint8

const (
	worseThanUsual episodeKind = iota
	mostlyUnanswered
	unbroken // a streak
)

// lasts reports whether the latest calls show the fault, and are recent enough to tell.
func (e *episode) lasts(now time.Time) bool {
	return e.Until.IsZero() && now.Sub(e.last.start) <= lately
}

// repeats reports whether e is a part of a fault in Unanswered that has ended.
func (e *episode) repeats(ended Finding) bool {
	return ended.Signal == Unanswered && e.Signal.countsFailures() && !e.Since.Before(ended.Since) && e.Since.Before(ended.Until)
}

// verdict judges one signal of the engine that j has loaded.
func (j *judge) verdict(s Signal) (v verdict) {
	if s == Traffic {
		j.extractTraffic(j.pace, &j.series)
	} else {
		j.extract(s, &j.series)
	}

	// An engine may rest at weekends, so its silence is judged only after a week.
	if s != Traffic || len(j.series.days) > leastDays {
		v.baseline = j.learner.learn(signals[s].gauge, &j.series, j.now)
	}
	never := signals[s].gauge == &shareGauge && total(j.series.timeline).sum == 0
	if v.baseline != nil && !never {
		v.episodes = j.detect(s, v.baseline, worseThanUsual, nil)
	}
	switch {
	case s == Unanswered:
		v.episodes = j.detect(s, &worstUsual, mostlyUnanswered, v.episodes)
		v.episodes = j.findStreaks(s, &unanswered, v.episodes)
	case never:
	case s == Partial:
		v.episodes = j.findStreaks(s, &partial, v.episodes)
	case s == OffTopic:
		v.episodes = j.findStreaks(s, &offTopic, v.episodes)
	case s == Empty && !j.sixFields, s == Results && j.sixFields:
		v.episodes = j.findStreaks(s, &empty, v.episodes)
	}

	recent := total(from(j.series.timeline, j.now.Add(-lately))).n
	switch {
	case recent == 0 && signals[s].needsDetail && j.sixFields:
		v.unjudged = noDetail
	case recent < minCalls:
		v.unjudged = fewCalls
	case v.baseline == nil:
		v.unjudged = shortHistory
	}
	return v
}

// detect appends the faults that j's series has against a baseline.
func (j *judge) detect(s Signal, b *baseline, kind episodeKind, episodes []episode) []episode {
	j.detector.baseline, j.detector.now = b, j.now
	j.faults = j.detector.faults(j.series.timeline, j.faults[:0])
	for _, f := range j.faults {
		e := episode{kind: kind, first: f.samples[0].period, last: f.samples[len(f.samples)-1].period}
		e.Signal, e.Since = s, e.first.start
		shown := f.samples
		if f.over != nil {
			e.Until = f.over.start
		} else if s != Traffic {
			shown = b.latest(shown)
		}
		all := b.stretch(shown...)
		switch {
		case s == Traffic:
			e.Value, e.Usual = all.sum, all.usual
		case kind == mostlyUnanswered:
			e.Value = all.value()
		default:
			e.Value, e.Usual = all.value(), all.usualValue()
		}
		if b.scale == shareScale {
			e.Value = clamp(e.Value, 0, 1)
		}
		if s.countsFailures() {
			e.entries = j.between(shown[0].start, e.last.end())
		}
		episodes = append(episodes, e)
	}
	return episodes
}

func (j *judge) findStreaks(s Signal, f *failure, episodes []episode) []episode {
	j.streaks = f.streaks(j.timeline, j.streaks[:0])
	for _, run := range j.streaks {
		e := episode{kind: unbroken, first: run.since, last: &run.entries[len(run.entries)-1].period, calls: run.calls, entries: run.entries}
		e.Signal, e.Since, e.Until = s, run.since.start, run.until
		if s == Unanswered {
			e.entries = j.withCause(run.entries)
		}
		if s != Results {
			e.Value, e.Usual = 1, run.usual
		}
		episodes = append(episodes, e)
	}
	return episodes
}

// withCause returns the entries of an outage. If no call was let through in
// them, it adds the one before, whose failures opened the breaker.
func (j *judge) withCause(outage []*entry) []*entry {
	before := j.between(time.Time{}, outage[0].start)
	if len(before) == 0 || sum(outage).Calls() > 0 {
		return outage
	}
	return append([]*entry{before[len(before)-1]}, outage...)
}

// current returns the episode that describes the signal now, or nil. An engine
// that fails outright is called that, and otherwise it is compared with itself.
func (v *verdict) current(now time.Time) (current *episode) {
	for i := range v.episodes {
		if e := &v.episodes[i]; e.lasts(now) && (current == nil || e.kind == unbroken) {
			current = e
		}
	}
	return current
}

// recovered returns the episode that ended last, if that was lately, or nil. Of
// those that overlap it, a streak says most.
func (v *verdict) recovered(now time.Time) (last *episode) {
	for i := range v.episodes {
		e := &v.episodes[i]
		if e.Until.IsZero() || now.Sub(e.Until) > recoveredSpan {
			continue
		}
		if last == nil || !e.Since.Before(last.Until) || e.kind == unbroken && e.Until.After(last.Since) {
			last = e
		}
	}
	return last
}

// changed returns the time from which the calls are like those of now: the start
// of the current fault, or a period after the end of the last one. It is zero
// if there has been none.
func (v *verdict) changed(current *episode) (t time.Time) {
	if current != nil {
		return current.Since
	}
	for i := range v.episodes {
		// The period in which a fault ends may still hold some of it.
		if e := &v.episodes[i]; !e.Until.IsZero() && !e.Until.Before(t) {
			t = e.Until.Add(1)
		}
	}
	return t
}
