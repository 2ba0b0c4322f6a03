package flight

import (
	"sync/atomic"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/resend"
)

// An Engine is an engine and what its calls have shown. It is safe for concurrent use.
type Engine[Q, R any] struct {
	history
	engine        engine.Engine[Q, R]
	record        atomic.Pointer[record.Record]
	query, answer callpath.Shape
}

// NewEngine returns e with an empty history.
func NewEngine[Q, R any](e engine.Engine[Q, R]) *Engine[Q, R] {
	m := &Engine[Q, R]{engine: e, query: callpath.ShapeOf[Q](), answer: callpath.ShapeOf[R]()}
	m.record.Store(callpath.RecordOf(e))
	return m
}

// Record returns the record in which the engine's calls are counted, or nil. Behind
// a user's decorator, that is known only once a call has returned.
func (e *Engine[Q, R]) Record() *record.Record { return e.record.Load() }

// A Chain holds a chain's engines. A type that embeds it is known to [RecordsOf],
// and gains no exported method.
type Chain[Q, R any] []*Engine[Q, R]

func (c Chain[Q, R]) records() (records []*record.Record) {
	for _, e := range c {
		if r := e.Record(); r != nil {
			records = append(records, r)
		}
	}
	return records
}

// RecordsOf returns the records of e's engines, as far as they are known, if e is a chain.
func RecordsOf[Q, R any](e engine.Engine[Q, R]) []*record.Record {
	if chain, ok := e.(interface{ records() []*record.Record }); ok {
		return chain.records()
	}
	return nil
}

// OneShot reports whether query can be sent only once.
func (e *Engine[Q, R]) OneShot(query Q) bool {
	return e.query != callpath.Data && resend.OneShot(query)
}
