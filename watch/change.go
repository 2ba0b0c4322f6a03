package watch

import (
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
