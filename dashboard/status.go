package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

// A condition is an engine's state as the pages tell it. It is finer than a
// quality.State, so that no word claims more than the stats show.
type condition int

// The conditions, worst first.
const (
	down      condition = iota // degraded, and answers nothing
	resting                    // the gate lets only trial calls through
	degraded                   // has any other finding
	healthy                    // has no finding
	dailyOnly                  // has no finding, but only six totals a day to go by
	unjudged                   // has too few stats for a verdict
	numConditions
)

func conditionOf(e watch.Engine) condition {
	switch {
	case e.Report.Down:
		return down
	case e.Gate.Suspension != nil:
		return resting
	case e.Report.State == quality.Degraded:
		return degraded
	case e.Report.State != quality.Healthy:
		return unjudged
	case len(e.Days) > 0 && e.Days[len(e.Days)-1].Detail == nil:
		return dailyOnly
	default:
		return healthy
	}
}

func (c condition) String() string {
	return [...]string{"down", "resting", "degraded", "healthy", "judged by day only", "not judged"}[c]
}

// Class returns the condition's class in the style sheet.
func (c condition) Class() string {
	return [...]string{"down", "resting", "degraded", "healthy", "daily", "unjudged"}[c]
}

// A status is what both pages say of an engine's present.
type status struct {
	Engine    string
	Condition condition
	Recent    string // its latest calls
	Minutes   *strip // nil if it has none
	Weight    string
	Factors   string // what the weight comes from

	Rest   string   // why it is resting
	Quotas []notice // what is left
	Notes  []string // what has recovered, and what cannot be known
}

type notice struct {
	Text   string
	Urgent bool
}

func newStatus(e watch.Engine, now time.Time) status {
	s := status{
		Engine: e.Report.Engine, Condition: conditionOf(e), Recent: recentText(e.Report.Recent, now),
		Minutes: newStrip(lastMinutes(now), e),
		Weight:  fmt.Sprintf("%.2f", e.Calibration.Weight), Factors: factorsText(e.Calibration),
	}
	if rest := e.Gate.Suspension; rest != nil {
		s.Rest = restText(rest, now)
	}
	for _, q := range e.Gate.Quotas {
		s.Quotas = append(s.Quotas, notice{quotaText(q, now), q.Left == 0 || !q.RunsOut.IsZero()})
	}
	for _, f := range e.Report.Recovered {
		s.Notes = append(s.Notes, "Recovered: "+f.Text)
	}
	switch s.Condition {
	case dailyOnly:
		s.Notes = append(s.Notes, "Six totals a day cannot tell what is happening now, nor blocks or empty, partial and off-topic answers. "+
			"That needs calls recorded by otelsearch’s exporter or Collector.")
	case unjudged:
		s.Notes = append(s.Notes, unjudgedText(e.Report.Unjudged))
	default:
	}
	return s
}

func recentText(r quality.Recent, now time.Time) string {
	if r.Calls == 0 {
		return ""
	}
	text := fmt.Sprintf("%s of %s answered since %s", printable.Count(r.Calls-r.Unanswered), printable.Count(r.Calls), clock(r.Since.In(now.Location()), now))
	if r.Unanswered > 0 && r.Reason != "" {
		text += " (" + words(r.Reason) + ")"
	}
	return text
}

func factorsText(c quality.Calibration) string {
	var lowered []string
	for _, f := range []struct {
		name  string
		value float64
	}{{"reliability", c.Reliability}, {"health", c.Health}, {"learned trust", c.Trust}} {
		if value := fmt.Sprintf("%.2f", f.value); value != "1.00" {
			lowered = append(lowered, f.name+"\u00a0"+value)
		}
	}
	return cmp.Or(strings.Join(lowered, " × "), "nothing lowers it")
}

func restText(s *stats.Suspension, now time.Time) string {
	text := fmt.Sprintf("Resting since %s (%s).", clock(s.Since.In(now.Location()), now), words(s.Why()))
	if s.Until.After(now) {
		until := s.Until.In(now.Location())
		return text + " The next trial call is at " + clock(until, now) + until.Format(":05") + "." // most rests are under a minute
	}
	return text + " The next call is a trial."
}

func quotaText(q stats.Quota, now time.Time) string {
	text := fmt.Sprintf("Quota for the %s: %s of %s calls left", q.Period, printable.Count(q.Left), printable.Count(q.Limit))
	if q.Left > 0 && !q.RunsOut.IsZero() {
		text += ". At this pace it runs out " + q.RunsOut.In(now.Location()).Format("on Mon 2 Jan at 15:04")
	}
	return text + ". It is renewed " + q.Resets.In(now.Location()).Format("on Mon 2 Jan at 15:04") + "."
}

// unjudgedText says what cannot be known, and what is needed to know it.
func unjudgedText(all []quality.Unjudged) string {
	if len(all) == 0 {
		return "It has had no calls for weeks, so nothing is known about it now."
	}
	u := all[max(0, slices.IndexFunc(all, func(u quality.Unjudged) bool { return u.Signal == quality.Results }))]
	return fmt.Sprintf("Whether it is worse than usual cannot be known: %s. That needs %s.", u.Reason, u.Needs())
}

// words turns a name such as "rate_limited" into words.
func words(name string) string { return strings.ReplaceAll(name, "_", " ") }
