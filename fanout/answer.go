package fanout

import (
	"errors"
	"fmt"

	"github.com/otelsearch/otelsearch/engine"
)

// An Answer is what a group's engines found between them.
type Answer struct {
	Hits    []Hit     // best first
	Missing []Missing // the engines that gave no answer, in order of name
	Partial []string  // the engines that answered from only some of their shards or sources
}

// A Hit is one page, however many engines returned it.
type Hit struct {
	// Result comes from the engine whose vote counted most. Its Score is the sum
	// of the votes, since the engines' own scores cannot be compared.
	engine.Result

	Engines []string // those that returned it, in order of name
	Token   string   // for [Group.Chosen], on any replica; it needs no escaping in a URL
}

// Missing says why an engine gave no answer. A straggler that was cut off has
// [engine.StatusTimeout] and [engine.ReasonLate]. A call that was refused has
// [engine.StatusShed] and a Refusal.
type Missing struct {
	Engine string
	Status engine.Status
	Reason engine.Reason

	// Refusal says why the call was never sent, and until when. It is nil if it was.
	Refusal *engine.RefusedError `json:",omitempty"`

	// Err is left out of JSON, since an adapter's error may quote a URL with a key.
	Err error `json:"-"`
}

func missing(name string, r *reply) Missing {
	m := Missing{Engine: name, Status: r.verdict.Status, Reason: r.verdict.Reason, Err: r.err}
	if m.Status == engine.StatusShed && errors.Is(r.err, engine.ErrRefused) {
		m.Refusal = new(engine.RefusedError)
		errors.As(r.err, &m.Refusal)
	}
	return m
}

// Err joins the errors of the missing engines. It is nil if none is missing.
func (a Answer) Err() error {
	errs := make([]error, len(a.Missing))
	for i, m := range a.Missing {
		errs[i] = fmt.Errorf("%s: %w", m.Engine, m.Err)
	}
	return errors.Join(errs...)
}

// A PanicError is the error of an engine that panicked.
type PanicError struct {
	Value any // as passed to panic; nil if the engine called runtime.Goexit
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("engine panicked: %v", e.Value) }
