package watch

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
)

// A verdict has to last before it is told, or a flicker would be. These trade
// how soon people hear against how often they hear of nothing.
const (
	degradedHold  = 8 * time.Second  // three refreshes in a row, at the default interval
	recoveredHold = 28 * time.Second // seven
	stoppedHold   = 28 * time.Second // outlasts a failover

	// Each relapse within relapseWindow of a recovery doubles the next hold of a
	// recovery, so an engine that flaps soon stays degraded until it has settled.
	relapseWindow = 15 * time.Minute
)

// An alarm is what listeners have been told about one engine, or about the stats.
type alarm struct {
	raised    bool
	toldAt    time.Time
	differsAt time.Time // since when the verdict has been other than what was told; zero if it is not
	clearHold time.Duration
}

// An engineAlarm is the alarm of an engine that is degraded, or has been.
type engineAlarm struct {
	alarm
	findings []quality.Finding // as last seen
	toldDown bool              // since it was raised
	doubt    doubt             // while it is degraded and nobody has been told
}

// lasted notes whether the verdict differs from what was told, and reports
// whether it has done so for hold.
func (a *alarm) lasted(differs bool, now time.Time, hold time.Duration) bool {
	if !differs {
		a.differsAt = time.Time{}
		return false
	}
	if a.differsAt.IsZero() {
		a.differsAt = now
	}
	return now.Sub(a.differsAt) >= hold
}

// set notes that listeners are being told.
func (a *alarm) set(raised bool, now time.Time) {
	if raised && !a.raised {
		if a.clearHold = min(2*a.clearHold, relapseWindow); now.Sub(a.toldAt) > relapseWindow {
			a.clearHold = recoveredHold
		}
	}
	a.raised, a.toldAt, a.differsAt = raised, now, time.Time{}
}

// A tracker turns a series of snapshots into changes.
type tracker struct {
	stats   alarm
	engines map[string]*engineAlarm // nil before the first good read
	hadAny  bool                    // some snapshot has had an engine
}

// update returns the changes that s completes, in order of engine.
func (t *tracker) update(s *Snapshot, now time.Time) (changes []Change) {
	// What the first read finds did not begin just now, so it is no flicker.
	raiseHold, stopHold := degradedHold, stoppedHold
	if t.engines == nil && s.Err == nil {
		t.engines, raiseHold, stopHold = map[string]*engineAlarm{}, 0, 0
	}
	t.hadAny = t.hadAny || len(s.Reports) > 0
	why := t.whyStopped(s)
	if c, changed := statsChange(&t.stats, why, now, stopHold); changed {
		changes = append(changes, c)
	}
	if why != "" {
		for _, a := range t.engines {
			a.differsAt = time.Time{} // nothing is known about now
		}
		return changes
	}

	for i := range s.Reports {
		r := &s.Reports[i]
		if t.engines[r.Engine] == nil && r.State == quality.Degraded {
			t.engines[r.Engine] = new(engineAlarm)
		}
		if a := t.engines[r.Engine]; a != nil {
			e, _ := s.Engine(r.Engine)
			if c, changed := a.change(&e, now, raiseHold); changed {
				changes = append(changes, c)
			}
		}
	}
	maps.DeleteFunc(t.engines, func(name string, _ *engineAlarm) bool {
		_, known := s.index[name]
		return !known
	})
	return changes
}

// whyStopped returns a sentence if s says nothing about the present.
func (t *tracker) whyStopped(s *Snapshot) string {
	switch {
	case s.Err != nil:
		return fmt.Sprintf("Valkey could not be read since %s: %s", s.FailingSince.Format("15:04 MST"), printable.Text(s.Err.Error()))
	case s.Stopped != nil:
		return s.Stopped.Text
	case t.hadAny && len(s.Reports) == 0:
		return "Valkey has lost them all, and no writer has sent any since."
	default:
		return ""
	}
}

func statsChange(a *alarm, why string, now time.Time, raiseHold time.Duration) (Change, bool) {
	stopped := why != ""
	if a.raised {
		if !a.lasted(!stopped, now, a.clearHold) {
			return Change{}, false
		}
		a.set(false, now)
		return Change{Time: now, Kind: StatsResumed, Text: "Engines are being judged again."}, true
	}
	if !a.lasted(stopped, now, raiseHold) {
		return Change{}, false
	}
	a.set(true, now)
	return Change{Time: now, Kind: StatsStopped, Text: why}, true
}

func (a *engineAlarm) change(e *Engine, now time.Time, raiseHold time.Duration) (Change, bool) {
	if e.Report.State == quality.Degraded {
		return a.degraded(e, now, raiseHold)
	}
	a.doubt = doubt{}
	return a.recovered(&e.Report, now)
}

func (a *engineAlarm) degraded(e *Engine, now time.Time, hold time.Duration) (Change, bool) {
	r := &e.Report
	a.findings = r.Findings
	var isNews bool
	if a.raised { // an outage that began after a lesser fault was told is news, once
		isNews = r.Down && !a.toldDown && r.Findings[0].Since.After(a.toldAt)
	} else {
		isNews = a.doubt.stillFaulty(e, now)
	}
	if !a.lasted(isNews, now, hold) {
		return Change{}, false
	}
	a.set(true, now)
	a.toldDown, a.doubt = r.Down, doubt{}
	c := Change{Time: now, Kind: Degraded, Engine: r.Engine, Text: texts(r.Findings), Findings: r.Findings, Suspension: e.Gate.Suspension}
	if c.Suspension != nil {
		c.Text += " It is " + c.Suspension.String() + "."
	}
	return c, true
}

func (a *engineAlarm) recovered(r *quality.Report, now time.Time) (Change, bool) {
	ended := slices.DeleteFunc(slices.Clone(r.Recovered), func(f quality.Finding) bool {
		return !slices.ContainsFunc(a.findings, func(had quality.Finding) bool { return f.Until.After(had.Since) })
	})
	// An engine that merely has too few calls to judge has not recovered.
	if !a.lasted(a.raised && (r.State == quality.Healthy || len(ended) > 0), now, a.clearHold) {
		return Change{}, false
	}
	a.set(false, now)
	c := Change{Time: now, Kind: Recovered, Engine: r.Engine, Text: texts(ended), Findings: ended}
	if len(ended) == 0 {
		c.Findings, c.Text = a.findings, "The last finding was: "+texts(a.findings)
	}
	return c, true
}

func texts(findings []quality.Finding) string {
	sentences := make([]string, len(findings))
	for i, f := range findings {
		sentences[i] = f.Text
	}
	return strings.Join(sentences, " ")
}
