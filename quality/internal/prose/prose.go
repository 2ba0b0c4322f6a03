// Package prose puts figures, findings and incidents into words.
package prose

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality/internal/detect"
	"github.com/otelsearch/otelsearch/quality/internal/incident"
	"github.com/otelsearch/otelsearch/quality/internal/timeline"
	"github.com/otelsearch/otelsearch/stats"
)

// Figures has each figure's name and heading, and the words that findings need.
var Figures = [...]struct {
	Name, Label string
	flaw        string        // the adjective for an answer in a streak
	status      engine.Status // the reason that the label already gives
}{
	timeline.Traffic:     {Name: "traffic", Label: "Traffic"},
	timeline.Errors:      {Name: "error_rate", Label: "Error rate", status: engine.StatusError},
	timeline.Blocked:     {Name: "blocked_share", Label: "Blocked share", status: engine.StatusBlocked},
	timeline.RateLimited: {Name: "rate_limit_rate", Label: "Rate-limited share", status: engine.StatusRateLimited},
	timeline.Empty:       {Name: "empty_share", Label: "Empty share", flaw: "empty"},
	timeline.OffTopic:    {Name: "off_topic_share", Label: "Off-topic share", flaw: "off topic"},
	timeline.Results:     {Name: "results_per_query", Label: "Results per answer", flaw: "empty"},
	timeline.Score:       {Name: "avg_score", Label: "Score per answer"},
	timeline.Latency:     {Name: "avg_latency_ms", Label: "Average latency"},
	timeline.Unanswered:  {Name: "unanswered_share", Label: "Unanswered share"},
	timeline.Partial:     {Name: "partial_share", Label: "Partial share", flaw: "partial"},
	timeline.Agreement:   {Name: "agreement", Label: "Agreement"},
}

// Gaps has a phrase for each gap, and one for what would close it.
var Gaps = map[detect.Gap]struct{ Why, Needs string }{
	detect.NoDetail:       {"daily totals do not tell it", "calls recorded by otelsearch's exporter or Collector"},
	detect.ShortHistory:   {"too little history", "100 calls over two minutes or more; a week, for traffic and for daily totals"},
	detect.FewCalls:       {"too few recent calls", "20 calls in a day"},
	detect.StatsStopped:   {"the stats have stopped", "a writer that reaches this Valkey"},
	detect.InChain:        {"a chain decides which queries it gets", "ordinary queries, as when the engines before it are down"},
	detect.QueriesChanged: {"users' queries changed for several engines at once", "up to three weeks of the new queries"},
	detect.LittleOverlap:  {"its peers return too few of the same pages", needsPeers},
	detect.PeerFell:       {"a peer's agreement fell as far, so the change may be the peer's", needsPeers},
}

const needsPeers = "fan-outs in which at least three engines return some of the same pages"

// Value writes a value of a figure with its unit.
func Value(f timeline.Figure, v float64) string {
	switch {
	case f == timeline.Traffic:
		return calls(v)
	case f == timeline.Latency:
		return printable.Number(v, 2) + " ms"
	case f.IsShare():
		return printable.Percent(v)
	default:
		return printable.Number(v, 3)
	}
}

func calls(n float64) string {
	if n = math.Round(n); n == 1 {
		return "1 call"
	}
	return printable.Number(n, 0) + " calls"
}

// when writes a time as exactly as its resolution tells it.
func when(t time.Time, r timeline.Resolution) string {
	if r == timeline.ByDay {
		return t.Format("Mon 2 Jan")
	}
	return t.Format("15:04 MST on Mon 2 Jan")
}

// span writes "since ..." or, given an end, "from ... until ...".
func span(start, end time.Time, r timeline.Resolution) string {
	if end.IsZero() {
		return "since " + when(start, r)
	}
	from := "from " + when(start, r)
	if end.Hour() != 0 || end.Minute() != 0 {
		r = timeline.ByMinute
	}
	return from + " until " + when(printable.CeilMinute(end), r)
}

// tense returns the words for an episode that lasts, or for one that has ended.
func tense(f *detect.Episode, lasting, ended string) string {
	if f.Open() {
		return lasting
	}
	return ended
}

// Finding returns an episode as one sentence.
func Finding(f *detect.Episode) string {
	label, value, usual := Figures[f.Figure].Label, Value(f.Figure, f.Value), Value(f.Figure, f.Usual)
	during := span(f.Since, f.Until, f.Resolution)
	var text string
	switch open := f.Open(); {
	case f.Kind == detect.Paused:
		return outage(f) + "."
	case f.Figure == timeline.Unanswered && f.Kind == detect.Streak && open:
		text = fmt.Sprintf("%s: none of %s was answered", outage(f), calls(f.Calls))
	case f.Figure == timeline.Unanswered && f.Kind == detect.Streak && !f.GaveUp():
		text = fmt.Sprintf("None of %s was answered %s", calls(f.Calls), during)
	case f.Figure == timeline.Unanswered && f.Kind >= detect.Mending:
		text = outage(f)
	case f.Kind == detect.Streak && open:
		text = fmt.Sprintf("Every answer has been %s %s, in %s", Figures[f.Figure].flaw, during, calls(f.Calls))
	case f.Kind == detect.Streak:
		text = fmt.Sprintf("Every answer was %s %s", Figures[f.Figure].flaw, during)
	case f.Kind == detect.Mostly && open:
		text = fmt.Sprintf("%s is %s, and has been over half %s", label, value, during)
	case f.Kind != detect.Worse:
		text = fmt.Sprintf("%s %s %s %s", label, tense(f, "has been", "was"), value, during)
	case !open:
		text = fmt.Sprintf("%s was %s %s; the usual is %s", label, value, during, usual)
	case f.Figure == timeline.Traffic:
		text = fmt.Sprintf("Traffic has been %s %s; the usual over that time is %s", value, during, usual)
	default:
		text = fmt.Sprintf("%s is %s, and has been worse than the usual %s %s", label, value, usual, during)
	}
	if f.Reason != "" && f.Reason != Figures[f.Figure].status.String() && !f.GaveUp() {
		text += " (main reason: " + f.Reason + ")"
	}
	return text + "."
}

// outage says what is known of a time without answers.
func outage(f *detect.Episode) string {
	during := span(f.Since, f.Until, f.Resolution)
	switch {
	case f.Kind == detect.Paused:
		return fmt.Sprintf("An operator %s it suspended %s", tense(f, "has kept", "kept"), during)
	case f.Kind == detect.Mending:
		return "Calls are being answered again, after an outage"
	case f.GaveUp():
		waited := Value(timeline.Latency, timeline.NewTally(timeline.CountsOf(f.Entries)).Of[timeline.Latency].Value())
		return fmt.Sprintf("Its callers %s up first %s, after %s on average", tense(f, "have given", "gave"), during, waited)
	case f.Reason == engine.ReasonQuota.String():
		return "Its quota has been spent " + during
	case f.Kind == detect.Suspended:
		return "It has been suspended " + during
	default:
		return "Every call has failed " + during
	}
}

// Incident returns an incident in sentences: what is happening, the calls lost, the
// findings on its answers, and what the gate will do next.
func Incident(i *incident.Incident, gate stats.Gate) string {
	var sentences []string
	first, during, reason, open := i.Findings[0], span(i.Start, i.End, i.Resolution), i.Reason, i.End.IsZero()
	if i.Earlier != "" && i.Earlier != reason {
		reason += ", and before that " + i.Earlier
	}
	switch {
	case open && first.Down() && (i.Lost.Sum == 0 || first.Calls == i.Lost.Sum):
		first.Reason = cmp.Or(reason, first.Reason)
		sentences, reason = append(sentences, Finding(&first)), ""
	case first.Figure == timeline.Unanswered && first.Kind >= detect.Mending && (open || first.GaveUp() || first.Kind == detect.Paused):
		sentences = append(sentences, outage(&first)+".")
		if strings.Contains(sentences[0], during) {
			during = "in that time"
		}
	}
	if reason != "" && i.Lost.Sum > 0 {
		verb := tense(&first, "have had", "got")
		if open && i.Lost.Sum == 1 {
			verb = "has had"
		}
		sentences = append(sentences, fmt.Sprintf("%s of %s %s no answer %s (main reason: %s).",
			printable.Number(i.Lost.Sum, 0), calls(i.Lost.N), verb, during, reason))
	}
	for _, f := range i.Findings {
		// A share that has been high for hours says more than the count of its calls.
		if !f.Figure.IsFailure() || f.Kind == detect.Worse && f.Open() && f.Resolution != timeline.ByMinute {
			sentences = append(sentences, Finding(&f))
		}
	}
	spent := slices.IndexFunc(gate.Quotas, func(q stats.Quota) bool { return q.Left <= 0 })
	switch {
	case open && gate.Suspension != nil:
		sentences = append(sentences, "It stays suspended until "+suspensionEnd(gate.Suspension)+".")
	case open && spent >= 0:
		q := &gate.Quotas[spent]
		sentences = append(sentences, fmt.Sprintf("The %s's quota of %s renews at %s.", q.Period, printable.Count(q.Limit), when(q.Resets, timeline.ByMinute)))
	case len(sentences) == 0:
		return Finding(&i.Findings[0])
	}
	return strings.Join(sentences, " ")
}

// suspensionEnd says what will end a suspension.
func suspensionEnd(s *stats.Suspension) string {
	switch {
	case s.Operator && s.Until.IsZero():
		return "it is resumed"
	case s.Operator:
		return when(s.Until, timeline.ByMinute)
	case s.Until.YearDay() != s.Since.YearDay():
		return "a trial call is answered; the next is due at " + when(s.Until, timeline.ByMinute)
	default:
		return "a trial call is answered; the next is due at " + s.Until.Format(time.TimeOnly)
	}
}

// Stop says that the stats have stopped.
func Stop(since time.Time) string { return "No stats since " + when(since, timeline.ByMinute) + "." }

// Warning says that a quota is about to run out.
func Warning(q *stats.Quota) string {
	return fmt.Sprintf("The %s's quota has %s of %s left, and at this pace runs out at %s.",
		q.Period, printable.Count(q.Left), printable.Count(q.Limit), when(q.RunsOut, timeline.ByMinute))
}
