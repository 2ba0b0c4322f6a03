package fanout

import (
	"errors"
	"fmt"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/flight"
)

// An AnswerOf is what a group's engines found between them.
type AnswerOf[T any] struct {
	Hits    []HitOf[T] // best first
	Missing []Missing  // the engines that gave no answer, in order of name
	Partial []string   // the engines that answered from only some of their shards or sources
}

// A HitOf is one page, however many engines returned it.
type HitOf[T any] struct {
	// Result is the view of Item, with any blank text filled in from the other engines,
	// and an https URL if one of them gave that. Its Score is the sum of the votes,
	// since the engines' own scores cannot be compared.
	engine.Result

	// Item is as one engine returned it: of those with the most of a title and a
	// snippet, the engine whose vote counted most.
	Item T

	Engines []string // those that returned the page, in order of their keys in the group
	Ranks   []int    // its place in each of their lists, from 1, not counting repeats
	Token   string   // for [GroupOf.Chosen], on any replica; it needs no escaping in a URL
}

// An Answer is the answer of a [Group].
type Answer = AnswerOf[engine.Result]

// A Hit is a hit of a [Group].
type Hit = HitOf[engine.Result]

// Missing says why an engine gave no answer. A call that the search stopped waiting
// for has [engine.StatusTimeout] and [engine.ReasonLate], whatever it is counted as
// in the end. A call that was refused has [engine.StatusShed] and a Refusal.
type Missing struct {
	Engine string
	Status engine.Status
	Reason engine.Reason

	// Refusal says why the call was never sent, and until when. It is nil if it was.
	Refusal *engine.RefusedError `json:",omitempty"`

	// Err is left out of JSON, since an adapter's error may quote a URL with a key.
	Err error `json:"-"`
}

// Err joins the errors of the missing engines. It is nil if none is missing.
func (a AnswerOf[T]) Err() error {
	errs := make([]error, len(a.Missing))
	for i, m := range a.Missing {
		errs[i] = fmt.Errorf("%s: %w", m.Engine, m.Err)
	}
	return errors.Join(errs...)
}

// A PanicError is the error of an engine that panicked. It has the panic's Value,
// which is nil after runtime.Goexit, and its Stack.
type PanicError = flight.PanicError
