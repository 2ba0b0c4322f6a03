package dashboard

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

// A badge is an engine's [quality.State] as the pages show it. Two states have a
// second badge, for a case that an operator should tell apart at a glance.
type badge int

// The badges, worst first.
const (
	down badge = iota // degraded, and answers no call
	degraded
	paused
	healthy
	dailyOnly // healthy as far as daily totals can tell
	unjudged
)

func badgeOf(e watch.Engine) badge {
	switch state := e.Report.State; {
	case state == quality.Degraded && e.Report.Down:
		return down
	case state == quality.Degraded:
		return degraded
	case state == quality.Paused:
		return paused
	case state != quality.Healthy:
		return unjudged
	case len(e.Days) > 0 && e.Days[len(e.Days)-1].Detail == nil:
		return dailyOnly
	default:
		return healthy
	}
}

func (b badge) String() string {
	return [...]string{"down", "degraded", "paused", "healthy", "judged by day only", "not judged"}[b]
}

// Class returns the badge's class in the style sheet.
func (b badge) Class() string {
	return [...]string{"down", "degraded", "paused", "healthy", "daily", "unjudged"}[b]
}

// A status is an engine's present, which both pages show.
type status struct {
	Engine          string
	Badge           badge
	Recent          string // the latest calls
	Minutes         *strip // nil without calls in the last hours
	Weight, Factors string
	Incident        *quality.Incident // the open one, or nil
	Notes           []note
}

// A note is a line under an engine's figures. It may end in a shell command.
type note struct {
	Text, Command string
	Urgent        bool
}

func newStatus(e watch.Engine, now time.Time) status {
	s := status{
		Engine: e.Report.Engine, Badge: badgeOf(e), Incident: e.Report.Current(),
		Recent: recentText(e, now), Minutes: newStrip(lastMinutes(now), e.Days),
		Weight: fmt.Sprintf("%.2f", e.Calibration.Weight), Factors: factorsText(e.Calibration),
	}
	if e.Gate.Suspension != nil {
		s.Notes = append(s.Notes, resumeNote(s.Engine))
	}
	for _, q := range e.Gate.Quotas {
		s.Notes = append(s.Notes, quotaNote(s.Engine, q, now))
	}
	for _, text := range []string{recoveredText(e.Report, now), chainText(e.Days, now), unknownText(s.Badge, e.Report.Unjudged)} {
		if text != "" {
			s.Notes = append(s.Notes, note{Text: text})
		}
	}
	return s
}

func recentText(e watch.Engine, now time.Time) string {
	if r := e.Report.Recent; r.Calls > 0 {
		text := fmt.Sprintf("%s of %s answered since %s", printable.Count(r.Calls-r.Unanswered), printable.Count(r.Calls), clock(r.Since, now))
		if r.Unanswered > 0 {
			text += because(r.Reason)
		}
		return text
	}
	for _, d := range slices.Backward(e.Days) {
		if d.Queries > 0 {
			if d.Start.Before(dayStart(now, 1)) {
				return "No calls since " + d.Start.Format(dayLayout)
			}
			break
		}
	}
	return "No recent answers"
}

func factorsText(c quality.Calibration) string {
	var lowered []string
	for i, factor := range [...]float64{c.Reliability, c.Health, c.Trust} {
		if value := fmt.Sprintf("%.2f", factor); value != "1.00" {
			lowered = append(lowered, [...]string{"reliability", "health", "learned trust"}[i]+"\u00a0"+value)
		}
	}
	return cmp.Or(strings.Join(lowered, " × "), "nothing lowers it")
}

// shellSafe matches the names that a shell and the CLI's flag parser leave as they are.
var shellSafe = regexp.MustCompile(`^\w[\w.:/-]*$`)

// resumeNote follows an incident's text, which tells of the suspension itself.
func resumeNote(name string) note {
	if !shellSafe.MatchString(name) {
		name = "ENGINE"
	}
	return note{"To end the suspension now, run", "enginestats resume " + name, true}
}

func quotaNote(name string, q stats.Quota, now time.Time) note {
	text := "Quota for the " + q.Period
	if q.Account != name {
		text += " of account " + printable.Text(q.Account)
	}
	text += fmt.Sprintf(": %s of %s credits left. ", printable.Count(q.Left), printable.Count(q.Limit))
	if !q.RunsOut.IsZero() {
		text += "At this pace it runs out " + at(q.RunsOut, now) + ". "
	}
	return note{Text: text + "It renews " + at(q.Resets, now) + ".", Urgent: q.Left == 0 || !q.RunsOut.IsZero()}
}

// recoveredText sums up the last day's incidents of an engine that has no open one.
func recoveredText(r quality.Report, now time.Time) string {
	ended := slices.DeleteFunc(incidentsSince(r.Incidents, now.Add(-day)), func(i quality.Incident) bool { return i.Operator })
	if len(ended) == 0 || r.Current() != nil {
		return ""
	}
	var lost int64
	for _, i := range ended {
		lost += i.Lost
	}
	return fmt.Sprintf("Recovered %s%s. In the last 24 hours, %s lost %s.",
		at(printable.CeilMinute(ended[0].End), now), because(ended[0].Reason), printable.Plural(len(ended), "incident"), printable.Plural(lost, "call"))
}

// incidentsSince returns a copy of the incidents that were open at or after t, latest first.
func incidentsSince(all []quality.Incident, t time.Time) (incidents []quality.Incident) {
	for _, i := range slices.Backward(all) {
		if i.Open() || i.End.After(t) {
			incidents = append(incidents, i)
		}
	}
	return incidents
}

// chainText says what fallback chains made of an engine today. A chain's searches
// succeed while its first engine fails and its second pays, so this must be said.
func chainText(days []stats.Day, now time.Time) string {
	_, today := lastDays(now, 1).sum(days)
	if today == nil || today.Chained == (stats.ChainResults{}) {
		return ""
	}
	used, passed := today.Chained.Answered, passedOver(today.Chained)
	text := fmt.Sprintf("Fallback chains used its answer in %s of %s searches today", printable.Count(used), printable.Count(used+total(passed)))
	var reasons []string
	for _, f := range shares(passed) {
		reasons = append(reasons, f.Value+" "+f.Name)
	}
	if len(reasons) > 0 {
		text += ", and passed it over in the rest (" + strings.Join(reasons, ", ") + ")"
	}
	if n := today.Backup.Calls; n > 0 {
		text += ". It was the backup for " + printable.Plural(n, "call") + " that an earlier engine had not answered well"
	}
	return text + "."
}

// unknownText says what the stats cannot tell of an engine, and what they would need.
func unknownText(b badge, all []quality.Unjudged) string {
	switch {
	case b == dailyOnly:
		return "Only daily totals are stored for it, so an outage shows late, and blocks or bad answers do not show. " +
			"That needs calls recorded by otelsearch’s exporter or Collector."
	case b != unjudged || len(all) == 0:
		return ""
	}
	// Results per answer needs the fewest stats, so its needs are the first to meet.
	u := all[max(0, slices.IndexFunc(all, func(u quality.Unjudged) bool { return u.Signal == quality.Results }))]
	return fmt.Sprintf("Whether it is worse than usual cannot be known: %s. That needs %s.", u.Why(), u.Needs())
}
