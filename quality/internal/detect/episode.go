package detect

import (
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// An Episode is a time in which one figure was bad, by one kind of evidence. The
// episodes of a figure can overlap.
type Episode struct {
	Figure       timeline.Figure
	Kind         Kind
	Since, Until time.Time // Until is zero while the episode lasts
	Resolution   timeline.Resolution
	Value, Usual float64 // Usual is zero if unknown
	Calls        float64 // in a streak

	// Entries are those that show why calls were lost, and Reason is what they show.
	Entries []*timeline.Entry
	Reason  string

	last *timeline.Period // the last bad one
}

// A Kind is the evidence for an episode. A later kind says more than an earlier one.
type Kind uint8

// The kinds.
const (
	Burst     Kind = iota // calls were lost, but too briefly for the other kinds
	Mostly                // most calls failed
	Worse                 // the figure was worse than usual
	Mending               // answers are back after a streak, but too few to be sure
	Suspended             // the gate refuses every call now
	Streak                // every call failed
	Paused                // an operator suspended the engine
)

func newEpisode(f timeline.Figure, kind Kind, first, last *timeline.Period) Episode {
	return Episode{Figure: f, Kind: kind, Since: first.Start, Resolution: first.Resolution, last: last}
}

// Open reports whether the episode still lasts.
func (e *Episode) Open() bool { return e.Until.IsZero() }

// Down reports whether the engine answered no call.
func (e *Episode) Down() bool {
	return e.Figure == timeline.Unanswered && (e.Kind == Streak || e.Kind == Suspended)
}

// GaveUp reports whether the calls were lost because their callers canceled them.
func (e *Episode) GaveUp() bool { return e.Reason == engine.StatusCanceled.String() }

// Covers reports whether some of a period lies in the episode.
func (e *Episode) Covers(p *timeline.Period) bool {
	return p.End().After(e.Since) && (e.Open() || p.Start.Before(e.last.End()))
}
