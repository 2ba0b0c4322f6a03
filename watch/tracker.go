package watch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// Changes are debounced: each must last before it is told. These trade how soon
// people hear against how often they hear of nothing.
const (
	flicker       = 4 * time.Second  // the most downtime that is not worth telling
	degradedHold  = 8 * time.Second  // for an incident whose downtime cannot be measured
	recoveredHold = 28 * time.Second // seven refreshes in a row, at the default interval
	stoppedHold   = 28 * time.Second // outlasts a failover

	// The stats do not order the calls within a minute, so a flicker's incident stays
	// open until the next minute has shown good calls. By this age it has ended.
	flickerAge = 3 * time.Minute

	// Flap damping: each relapse within relapseWindow of a recovery doubles the next
	// recovery's hold, so an engine that flaps stays degraded until it has settled.
	relapseWindow = 15 * time.Minute

	// alarmLife is how long an alarm stays raised for an engine that has left the stats.
	alarmLife = quality.HistoryDays * 24 * time.Hour
)

// An alarm is what one audience has been told about one subject: an engine, a
// quota or the stats.
type alarm struct {
	Raised    bool          `json:"raised,omitzero"`
	Down      bool          `json:"down,omitzero"`  // told as an outage
	Start     time.Time     `json:"start,omitzero"` // of the incident; for a quota, when it resets
	Told      time.Time     `json:"told"`
	ClearHold time.Duration `json:"clear_hold,omitzero"`

	// Only an announcer uses these.
	Reason  string    `json:"reason,omitzero"` // of the incident, to tell which engines share an outage
	Unsent  []notice  `json:"unsent,omitempty"`
	Revised time.Time `json:"revised"`
}

// alarms are keyed by subject.
type alarms map[string]alarm

// A hold times a subject whose state differs from what was told.
type hold struct {
	told   time.Time    // the alarm's, so that news from another Watcher restarts the hold
	since  time.Time    // when the state began to differ
	counts stats.Counts // the engine's totals then
}

// A tracker compares snapshots with alarms, and finds the changes that have lasted.
type tracker struct {
	statsSubject string    // Watchers of different engines can disagree on whether the stats have stopped
	wake         func()    // asks for further snapshots
	first        time.Time // of the first good snapshot
	hadEngines   bool
	holds        map[string]*hold
}

// A review is a tracker's pass over one snapshot.
type review struct {
	told       alarms
	now        time.Time
	atOnce     bool // what the first read finds did not begin just now, so it is no flicker
	held, next map[string]*hold
	tell       func(subject string, c Change)
}

// update revises told, and calls tell with each change that s completes. It may be
// repeated with other alarms, if a peer has revised them meanwhile.
func (t *tracker) update(told alarms, s *Snapshot, tell func(subject string, c Change)) {
	t.first, t.hadEngines = cmp.Or(t.first, s.Time), t.hadEngines || len(s.Reports) > 0
	maps.DeleteFunc(told, func(_ string, a alarm) bool { // those that no longer bear on any change
		age := s.checked.Sub(a.Told)
		return age > alarmLife || !a.Raised && len(a.Unsent) == 0 && age > 4*relapseWindow
	})
	r := review{told, s.checked, s.Err == nil && s.Time.Equal(t.first), t.holds, map[string]*hold{}, tell}
	why := t.whyStopped(s)
	if r.stats(t.statsSubject, why); why == "" {
		for _, report := range s.Reports {
			if report.State == quality.Degraded {
				r.degraded(s.engines[report.Engine])
			} else {
				r.recovered(&report)
			}
		}
		for _, w := range s.Warnings {
			subject := fmt.Sprintf("quota %+q %d a %s", w.Account, w.Quota.Limit, w.Quota.Period)
			if w.Quota.Resets.After(told[subject].Start) { // a peer may already have told of the next period
				r.raise(subject, w.Quota.Resets, false, Change{Kind: QuotaLow, Engine: w.Account, Text: w.Text})
			}
		}
	}
	if t.holds = r.next; len(t.holds) > 0 {
		t.wake()
	}
}

// whyStopped returns a sentence if s says nothing about the present.
func (t *tracker) whyStopped(s *Snapshot) string {
	switch {
	case s.Err != nil:
		return fmt.Sprintf("Valkey could not be read since %s: %s", s.FailingSince.Format("15:04 MST"), printable.Text(s.Err.Error()))
	case s.Stopped != nil:
		return s.Stopped.Text
	case t.hadEngines && len(s.Reports) == 0:
		return "Valkey has lost them all, and no writer has sent any since."
	default:
		return ""
	}
}

// hold keeps a subject's hold running, and returns it with its age. A hold that a
// review does not keep ends.
func (r *review) hold(subject string) (*hold, time.Duration) {
	h, told := r.held[subject], r.told[subject].Told
	if h == nil || !h.told.Equal(told) {
		h = &hold{told: told, since: r.now}
	}
	r.next[subject] = h
	return h, r.now.Sub(h.since)
}

func (r *review) raise(subject string, start time.Time, down bool, c Change) {
	a := r.told[subject]
	if !a.Raised {
		if a.ClearHold = min(2*a.ClearHold, relapseWindow); r.now.Sub(a.Told) > relapseWindow {
			a.ClearHold = recoveredHold
		}
	}
	a.Raised, a.Down, a.Start, a.Told, c.Time = true, down, start.UTC(), r.now.UTC(), r.now
	r.told[subject] = a
	r.tell(subject, c)
}

// clear tells c once the alarm's hold has passed.
func (r *review) clear(subject string, c Change) {
	a := r.told[subject]
	if _, held := r.hold(subject); held >= a.ClearHold {
		a.Raised, a.Told, c.Time = false, r.now.UTC(), r.now
		r.told[subject] = a
		r.tell(subject, c)
	}
}

func (r *review) stats(subject, whyStopped string) {
	switch raised := r.told[subject].Raised; {
	case raised && whyStopped == "":
		r.clear(subject, Change{Kind: StatsResumed, Text: "Engines are being judged again."})
	case !raised && whyStopped != "":
		if _, held := r.hold(subject); r.atOnce || held >= stoppedHold {
			r.raise(subject, time.Time{}, false, Change{Kind: StatsStopped, Text: whyStopped})
		}
	}
}

// engineSubject is ASCII, because JSON cannot hold every name.
func engineSubject(name string) string { return fmt.Sprintf("engine %+q", name) }

// degraded tells of an open incident once its downtime, the share of faulty calls
// times the time since it was first seen, is more than a flicker's. An incident
// without downtime, such as a rise in latency, is told once it is too old for a flicker.
func (r *review) degraded(e *Engine) {
	subject, incident := engineSubject(e.Report.Engine), e.Report.Current()
	if a := r.told[subject]; a.Raised && !isFurtherNews(&e.Report, &a) {
		return
	}
	var added stats.Counts // since the hold began
	if _, detail := stats.Sum(e.Days); detail != nil {
		added = detail.Counts
	}
	h, held := r.hold(subject)
	if held == 0 {
		h.counts = added
	}
	added.Sub(&h.counts)

	share, known := faultyShare(incident, &added)
	downtime := time.Duration(share * float64(held))
	age := min(r.now.Sub(incident.Start), r.now.Sub(h.told)) // an incident that reopens is young again
	if r.atOnce || downtime > flicker || held >= degradedHold && (!known || age >= flickerAge) {
		lost, calls := quality.Lost(&added)
		r.raise(subject, incident.Start, incident.Down || calls > 0 && lost == calls, Change{
			Kind: Degraded, Engine: incident.Engine, Text: incident.Text,
			Incident: incident, Findings: incident.Findings, Suspension: e.Gate.Suspension,
		})
	}
}

// isFurtherNews reports whether an engine whose alarm is raised has since gone down
// altogether, or has a new incident after a recovery that no Watcher saw.
func isFurtherNews(report *quality.Report, a *alarm) bool {
	open, earlier := report.Current(), report.Incidents[:len(report.Incidents)-1]
	if n := len(earlier); n > 0 && open.Start.After(a.Told) && open.Start.Sub(earlier[n-1].End) > relapseWindow {
		return true
	}
	return open.Down && !a.Down && open.Findings[0].Since.After(a.Told)
}

// faultyShare returns the share of the calls in c, beyond the usual share, that
// have one of the incident's faults. It reports false if c has no call to go by.
func faultyShare(incident *quality.Incident, c *stats.Counts) (share float64, known bool) {
	for _, f := range incident.Findings {
		if value, ok := f.Signal.Of(c); ok && slices.Contains(faultShares, f.Signal) && f.Usual < 1 {
			share = max(share, (value-f.Usual)/(1-f.Usual))
		}
	}
	_, calls := quality.Lost(c)
	return share, calls > 0
}

// faultShares are the signals that count faulty calls.
var faultShares = []quality.Signal{
	quality.Unanswered, quality.Errors, quality.Blocked, quality.RateLimited, quality.Empty, quality.Partial, quality.OffTopic,
}

func (r *review) recovered(report *quality.Report) {
	subject := engineSubject(report.Engine)
	a := r.told[subject]
	if !a.Raised || report.State == quality.Paused {
		return
	}
	// An engine that merely has too few calls to judge has not recovered.
	if c := allClear(report, a.Start.In(r.now.Location())); report.State == quality.Healthy || c.Incident != nil {
		r.clear(subject, c)
	}
}
