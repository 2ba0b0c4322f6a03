package quality

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// Why a signal was not judged.
const (
	noDetail     = "the six fields do not tell it"
	shortHistory = "too little history"
	fewCalls     = "too few recent calls"
)

// A judge runs a daily and an hourly detector over one engine at a time.
type judge struct {
	*fleet
	engine        string
	latest        *stats.Day // nil if the engine has no day within the history
	days, hours   []period
	byDay, byHour *detector
}

func newJudge(f *fleet) *judge {
	return &judge{fleet: f, byDay: &detector{cadence: &daily}, byHour: &detector{cadence: &hourly}}
}

func (j *judge) load(h *history) {
	j.engine, j.latest = h.engine, nil
	if len(h.days) > 0 {
		j.latest = h.days[len(h.days)-1]
	}
	j.days, j.hours = j.periods(h, j.days[:0], j.hours[:0])
}

// walk runs d over a signal, calling visit, if there is one, after each sample.
// The days must be walked before the hours, which take their weekly rhythm from
// them. It returns the number of recent calls behind the signal.
func (j *judge) walk(d *detector, s Signal, visit func(*detector, sample)) (recent float64) {
	d.reset(signals[s].gauge)
	periods := j.days
	if d == j.byHour {
		periods = j.hours
		if s == Traffic && !j.byDay.ready() {
			return 0 // the engine may rest at weekends
		}
	}
	from := j.now.Add(-d.recent)
	for i := range periods {
		p := &periods[i]
		sum, calls := s.of(p)
		if calls <= 0 {
			continue
		}
		x := sample{period: p, calls: calls, value: sum / calls}
		if d == j.byHour {
			x.shift = j.byDay.base.effect[p.weekday]
		}
		x.x = d.to(x.value) - x.shift
		isRecent := !p.start.Before(from)
		d.add(x, visit != nil || isRecent)
		if isRecent {
			recent += calls
		}
		if visit != nil {
			visit(d, x)
		}
	}
	return recent
}

func (j *judge) report() Report {
	r := Report{Engine: j.engine, State: InsufficientData, Findings: []Finding{}, Unjudged: []Unjudged{}}
	for _, s := range Signals() {
		finding, reason := j.verdict(s)
		switch {
		case finding != nil:
			r.Findings = append(r.Findings, *finding)
		case reason != "":
			r.Unjudged = append(r.Unjudged, Unjudged{s, reason})
		case s != Traffic: // that an engine is called says nothing of its answers
			r.State = Healthy
		}
	}
	if len(r.Findings) > 0 {
		r.State = Degraded
	}
	return r
}

// verdict returns a finding, or why the signal cannot be judged, or neither.
func (j *judge) verdict(s Signal) (_ *Finding, unjudged string) {
	dayCalls, hourCalls := j.walk(j.byDay, s, nil), j.walk(j.byHour, s, nil)
	dayFault, hourFault := j.byDay.faulty && dayCalls > 0, j.byHour.faulty && hourCalls > 0
	switch {
	case hourFault && dayFault && j.byDay.run[0].start.Before(j.byHour.run[0].start.Add(-day)):
		return j.finding(s, j.byDay), "" // it remembers further back
	case hourFault:
		return j.finding(s, j.byHour), ""
	case dayFault && !j.overruled(s):
		return j.finding(s, j.byDay), ""
	case dayCalls == 0 && signals[s].needsDetail && j.latest != nil && j.latest.Detail == nil:
		return nil, noDetail
	case dayCalls < minCalls:
		return nil, fewCalls
	case !j.byDay.ready() && !j.byHour.ready():
		return nil, shortHistory
	default:
		return nil, ""
	}
}

// overruled reports whether the hours contradict a fault in the days' totals:
// it is over, or it rests on so little of today that the hours know better. A
// day that has ended is judged as a whole, but for a spike of latency.
func (j *judge) overruled(s Signal) bool {
	d := j.byDay
	today := d.run[len(d.run)-1]
	ended := today.start.AddDate(0, 0, 1).Sub(j.now).Abs() <= time.Millisecond
	if ended && (s != Latency || !j.spiked(today)) {
		return false
	}
	var sum, calls, rhythm float64
	for i, p := range slices.Backward(j.hours) {
		if j.now.Sub(p.start) > day/2 {
			break
		}
		hourSum, hourCalls := s.of(&p)
		sum, calls, rhythm = sum+hourSum, calls+hourCalls, rhythm+hourCalls*j.byHour.base.effect[p.slot]
		if calls >= enoughCalls && len(j.hours)-i >= hourly.confirm {
			lately := today
			lately.x = d.to(sum/calls) - rhythm/calls
			over := d.lean(lately) <= suspicion || lately.x < (today.x+d.usual(today))/2
			_, _, faultCalls := d.pool(d.run)
			return over || j.byHour.ready() && faultCalls < d.base.calls/2
		}
	}
	return false
}

// spiked reports whether fewer than four hours made a day slow. Latency, unlike
// the other signals, has no bound, so one hour can carry a whole day's mean.
func (j *judge) spiked(today sample) bool {
	var slow int
	for i := range j.hours {
		p := &j.hours[i]
		if sum, calls := Latency.of(p); !p.start.Before(today.start) && sum > calls*today.value {
			slow++
		}
	}
	return slow < 4
}

// finding describes d's fault by its latest samples, or a silence by all of them.
func (j *judge) finding(s Signal, d *detector) *Finding {
	bad := d.run[:len(d.run)-d.calm]
	f := &Finding{Signal: s, Since: bad[0].start}
	if s == Traffic {
		made, usual, expected := d.pool(bad)
		f.Value, f.Usual = math.Round(made*expected), math.Round(usual*expected)
	} else {
		for n, calls := 1, 0.0; n <= len(bad) && calls < enoughCalls; n++ {
			f.Value, f.Usual, calls = d.pool(bad[len(bad)-n:])
		}
	}
	since := f.Since.Format("Mon 2 Jan")
	if d == j.byHour {
		since = f.Since.Format("15:04 MST on Mon 2 Jan")
	}
	f.Text = fmt.Sprintf("%s has been %s since %s; the usual is %s.", s.Label(), s.Format(f.Value), since, s.Format(f.Usual))
	return f
}
