package quality

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/stats"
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

// walkDays runs the daily detector over a signal, and returns the number of
// recent calls behind it.
func (j *judge) walkDays(s Signal, visit visitor) (recent float64) {
	return j.byDay.walk(s, j.days, nil, j.now, visit)
}

// walkHours is walkDays by hour. It must follow walkDays, since the hours take
// their weekly rhythm from the days.
func (j *judge) walkHours(s Signal, visit visitor) (recent float64) {
	hours := j.hours
	if s == Traffic && !j.byDay.ready() {
		hours = nil // the engine may rest at weekends
	}
	return j.byHour.walk(s, hours, j.byDay.base.effect[:], j.now, visit)
}

func (j *judge) report() Report {
	r := Report{Engine: j.engine, State: InsufficientData, Findings: []Finding{}, Unjudged: []Unjudged{}, Recovered: []Finding{}}
	for _, s := range Signals() {
		if s > Latency {
			continue
		}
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
	dayCalls, hourCalls := j.walkDays(s, nil), j.walkHours(s, nil)
	dayFault, hourFault := j.byDay.faulty && dayCalls > 0, j.byHour.faulty && hourCalls > 0
	switch {
	case hourFault && dayFault && j.byDay.run[0].start.Before(j.byHour.run[0].start.Add(-day)):
		return j.byDay.finding(s), "" // it remembers further back
	case hourFault:
		return j.byHour.finding(s), ""
	case dayFault && !j.overruled(s):
		return j.byDay.finding(s), ""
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
	lately, known := today, false
	if lately.x, known = j.lately(s); !known {
		return false
	}
	_, _, calls := d.pool(d.run)
	over := d.lean(lately) <= suspicion || d.excess(lately) < d.excess(today)/2
	return over || j.byHour.ready() && calls < d.base.calls/2
}

// lately returns the signal in the latest hours that have enough calls, on its
// gauge's scale and less the daily rhythm.
func (j *judge) lately(s Signal) (x float64, known bool) {
	var sum, calls, rhythm float64
	for i, p := range slices.Backward(j.hours) {
		if j.now.Sub(p.start) > day/2 {
			break
		}
		hourSum, hourCalls := s.of(&p)
		sum, calls, rhythm = sum+hourSum, calls+hourCalls, rhythm+hourCalls*j.byHour.base.effect[p.slot]
		if calls >= enoughCalls && len(j.hours)-i >= hourly.confirm {
			return j.byHour.to(sum/calls) - rhythm/calls, true
		}
	}
	return 0, false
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
func (d *detector) finding(s Signal) *Finding {
	bad := d.run[:len(d.run)-d.calm]
	f := &Finding{Signal: s, Since: bad[0].start}
	usually := "the usual"
	if s == Traffic {
		usually = "the usual over that time"
		made, usual, expected := d.pool(bad)
		f.Value, f.Usual = math.Round(made*expected), math.Round(usual*expected)
	} else {
		for n, calls := 1, 0.0; n <= len(bad) && calls < enoughCalls; n++ {
			f.Value, f.Usual, calls = d.pool(bad[len(bad)-n:])
		}
	}
	since := f.Since.Format(d.layout)
	f.Text = fmt.Sprintf("%s has been %s since %s; %s is %s.", s.Label(), s.Format(f.Value), since, usually, s.Format(f.Usual))
	return f
}
