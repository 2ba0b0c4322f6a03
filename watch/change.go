package watch

import (
	"fmt"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// A Kind says what has changed.
type Kind string

// The kinds of change.
const (
	Degraded     Kind = "degraded"      // an incident has begun, or a lesser one has become an outage
	Recovered    Kind = "recovered"     // the incident has ended
	QuotaLow     Kind = "quota_low"     // a quota is about to run out
	StatsStopped Kind = "stats_stopped" // no stats arrive, or Valkey cannot be read, so no engine can be judged
	StatsResumed Kind = "stats_resumed" // stats arrive again
)

// A Change is news worth telling someone. It decodes from the JSON that it
// encodes to.
type Change struct {
	Time   time.Time `json:"time"` // when it was told
	Kind   Kind      `json:"kind"`
	Engine string    `json:"engine,omitempty"` // the account, for QuotaLow; empty for a change of the stats
	Text   string    `json:"text"`             // the details in sentences, without the engine's name

	// Incident is the one that has begun or ended, and Findings are its findings.
	Incident *quality.Incident `json:"incident,omitempty"`
	Findings []quality.Finding `json:"findings,omitempty"`

	// Suspension is set if package gate has suspended a degraded engine.
	Suspension *stats.Suspension `json:"suspension,omitempty"`
}

// allClear returns the recovery from the incident that was told to have begun at
// start. The stats may date it otherwise by now: they grow coarser with age, Valkey
// may have lost some, and an engine that flaps has several incidents to one alarm.
func allClear(report *quality.Report, start time.Time) Change {
	const layout = "15:04 MST on Mon 2 Jan"
	c := Change{Kind: Recovered, Engine: report.Engine, Text: "The incident began at " + start.Format(layout) + "."}
	var lost, calls int64
	for _, i := range report.Incidents {
		if i.End.After(start) && (c.Incident == nil || !i.Operator) {
			c.Incident, c.Findings, lost, calls = &i, i.Findings, lost+i.Lost, calls+i.Calls
		}
	}
	if c.Incident == nil {
		return c
	}
	if i := c.Incident; !i.Start.Equal(start) {
		i.Start, i.Lost, i.Calls = start, lost, calls
		i.Text = "The incident lasted from " + start.Format(layout) + " until " + printable.CeilMinute(i.End).Format(layout) + "."
		if i.Reason != "" {
			i.Text += fmt.Sprintf(" The stats show no answer to %s (main reason: %s).", printable.Plural(lost, "call"), i.Reason)
		}
	}
	c.Text = c.Incident.Text
	return c
}

// String returns the change as one printable line, without its time.
func (c Change) String() string { return c.Kind.sentence(printable.Text(c.Engine), c.Text) }

// phrases say what a change of each kind means for one engine, and for several.
var phrases = map[Kind]struct{ one, several string }{
	Degraded:     {" is degraded.", "engines are degraded"},
	Recovered:    {" has recovered.", "engines have recovered"},
	QuotaLow:     {" is about to run out of quota.", "quotas are about to run out"},
	StatsStopped: {one: "The stats have stopped."},
	StatsResumed: {one: "The stats have resumed."},
}

func (k Kind) sentence(name, details string) string {
	return strings.TrimSpace(name + phrases[k].one + " " + details)
}
