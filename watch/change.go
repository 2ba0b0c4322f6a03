package watch

import (
	"time"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// A Kind says what has changed.
type Kind string

// The kinds of change.
const (
	Degraded     Kind = "degraded"      // an engine has become degraded, or a degraded one has gone down
	Recovered    Kind = "recovered"     // an engine that was degraded no longer is
	StatsStopped Kind = "stats_stopped" // no stats arrive, or Valkey cannot be read, so no engine can be judged
	StatsResumed Kind = "stats_resumed" // they arrive again
)

// A Change is news worth telling someone. It decodes from the JSON that it
// encodes to.
type Change struct {
	Time   time.Time `json:"time"` // when it was told
	Kind   Kind      `json:"kind"`
	Engine string    `json:"engine,omitempty"` // empty for a change of the stats
	Text   string    `json:"text"`             // the details in sentences, without the engine's name

	// Findings are the engine's faults: those that it has, or has recovered from.
	Findings []quality.Finding `json:"findings,omitempty"`

	// Suspension is set if package gate is resting a degraded engine.
	Suspension *stats.Suspension `json:"suspension,omitempty"`
}

// String returns the change as one printable line, without its time.
func (c Change) String() string { return c.sentence(printable.Text(c.Engine)) }

// sentence returns the change in words, with name for the engine.
func (c Change) sentence(name string) string {
	switch c.Kind {
	case Degraded:
		return name + " is degraded. " + c.Text
	case Recovered:
		return name + " has recovered. " + c.Text
	case StatsStopped:
		return "The stats have stopped. " + c.Text
	default:
		return "The stats have resumed. " + c.Text
	}
}
