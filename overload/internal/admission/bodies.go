package admission

import (
	"sync/atomic"

	"github.com/otelsearch/otelsearch/internal/units"
)

// BodyLimits are the limits on one route's request bodies, in bytes.
type BodyLimits struct{ Each, InFlight int64 }

// Bodies counts the bytes that have arrived of one route's running requests. A
// declared length takes no memory, so it reserves nothing. It is safe for concurrent use.
type Bodies struct{ inFlight atomic.Int64 }

// Admit returns why a body that declares this size would not fit now, or nil.
func (b *Bodies) Admit(size int64, limits BodyLimits) *Refusal {
	if size <= 0 {
		return nil
	}
	return limits.check(size, b.inFlight.Load()+size)
}

// Add counts n more bytes of a body that has then reached size. If they break a
// limit it counts nothing, and says why.
func (b *Bodies) Add(n, size int64, limits BodyLimits) *Refusal {
	for {
		before := b.inFlight.Load()
		if r := limits.check(size, before+n); r != nil || b.inFlight.CompareAndSwap(before, before+n) {
			return r
		}
	}
}

// Release takes back n bytes that Add counted.
func (b *Bodies) Release(n int64) { b.inFlight.Add(-n) }

func (l BodyLimits) check(size, inFlight int64) *Refusal {
	if largest := min(l.Each, l.InFlight); size > largest {
		return &Refusal{RequestSize, units.Bytes(size), units.Bytes(largest)}
	}
	if inFlight > l.InFlight {
		return &Refusal{InFlightBytes, units.Bytes(inFlight), units.Bytes(l.InFlight)}
	}
	return nil
}
