package admission

import (
	"context"
	"math"
	"time"
)

// maxHeld bounds the arrivals that are held back, however little they cost.
const maxHeld = 4096

// held are the arrivals that wait for a Queue to tell a burst from a flood.
type held struct {
	count int
	work  time.Duration // what they are expected to cost

	// decisions has one for each that has been let in (nil) or refused. Any of them
	// may take any decision; the runtime serves the longest waiting first.
	decisions chan *Refusal
}

func (h *held) full(most time.Duration) bool {
	return h.work >= most || h.count+len(h.decisions) >= maxHeld
}

// decide lets in or refuses about this much work, and at least one arrival.
func (h *held) decide(work time.Duration, r *Refusal) {
	for work > 0 && h.count > 0 {
		work -= h.remove()
		h.decisions <- r
	}
}

func (h *held) decideAll(r *Refusal) { h.decide(math.MaxInt64, r) }

// remove takes one arrival off the books, and returns its share of the work.
func (h *held) remove() time.Duration {
	cost := h.work / time.Duration(h.count)
	h.count, h.work = h.count-1, h.work-cost
	return cost
}

// Wait returns why an arrival that Admit held should be refused, or nil. If ctx
// ends first it returns nil, since the work itself will then see that and stop.
func (q *Queue) Wait(ctx context.Context) *Refusal {
	select {
	case r := <-q.held.decisions:
		return r
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.held.count == 0 {
		return <-q.held.decisions // there is one for every waiter
	}
	q.held.remove()
	return nil
}
