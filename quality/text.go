package quality

import (
	"fmt"
	"math"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

const (
	dayLayout  = "Mon 2 Jan"
	timeLayout = "15:04 MST on " + dayLayout
)

// namedStatus is the reason that a signal's label already gives.
var namedStatus = map[Signal]string{
	Errors: engine.StatusError.String(), Blocked: engine.StatusBlocked.String(), RateLimited: engine.StatusRateLimited.String(),
}

// finding returns the episode as it is reported, with its reason and its text.
func (e *episode) finding() Finding {
	f, s := e.Finding, e.Signal
	if s == Traffic {
		f.Value, f.Usual = math.Round(f.Value), math.Round(f.Usual)
	}
	if s.countsFailures() {
		// The main reason for all failures is this signal's only if it has most of them.
		counts := sum(e.entries)
		own, _ := s.Of(counts)
		if all, _ := Unanswered.Of(counts); own >= all/2 {
			f.Reason = MainReason(counts)
		}
	}

	if f.Until.IsZero() {
		f.Text = e.present(&f)
	} else {
		f.Text = e.past(&f)
	}
	if f.Reason != "" && f.Reason != namedStatus[s] {
		f.Text += " (main reason: " + f.Reason + ")"
	}
	f.Text += "."
	return f
}

func (e *episode) present(f *Finding) string {
	s, since := f.Signal, when(f.Since, e.first)
	switch {
	case e.kind == unbroken && s == Unanswered:
		return fmt.Sprintf("Every call has failed since %s: none of %s was answered", since, Traffic.Format(e.calls))
	case e.kind == unbroken:
		return fmt.Sprintf("Every answer has been %s since %s, in %s", flaw(s), since, Traffic.Format(e.calls))
	case e.kind == mostlyUnanswered:
		return fmt.Sprintf("%s is %s, and has been over half since %s", s.Label(), s.Format(f.Value), since)
	case s == Traffic:
		return fmt.Sprintf("Traffic has been %s since %s; the usual over that time is %s", s.Format(f.Value), since, s.Format(f.Usual))
	default:
		return fmt.Sprintf("%s is %s, and has been worse than the usual %s since %s", s.Label(), s.Format(f.Value), s.Format(f.Usual), since)
	}
}

func (e *episode) past(f *Finding) string {
	s, span := f.Signal, "from "+when(f.Since, e.first)+" until "+when(f.Until, e.last)
	switch {
	case e.kind == unbroken && s == Unanswered:
		return fmt.Sprintf("None of %s was answered %s", Traffic.Format(e.calls), span)
	case e.kind == unbroken:
		return fmt.Sprintf("Every answer was %s %s", flaw(s), span)
	case e.kind == mostlyUnanswered:
		return fmt.Sprintf("%s was %s %s", s.Label(), s.Format(f.Value), span)
	default:
		return fmt.Sprintf("%s was %s %s; the usual is %s", s.Label(), s.Format(f.Value), span, s.Format(f.Usual))
	}
}

func flaw(s Signal) string {
	switch s {
	case Partial:
		return "partial"
	case OffTopic:
		return "off topic"
	default:
		return "empty"
	}
}

// when writes a time as exactly as a period tells it.
func when(t time.Time, p *period) string {
	if p.resolution == byDay {
		return t.Format(dayLayout)
	}
	return t.Format(timeLayout)
}
