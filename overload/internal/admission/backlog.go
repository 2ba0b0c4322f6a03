package admission

import (
	"context"
	"math"
	"time"
)

// maxBacklog bounds the arrivals that wait, however little they cost.
const maxBacklog = 4096

// A backlog is the arrivals that wait while a Queue tells a burst from a flood.
type backlog struct {
	count        int
	work         time.Duration // the CPU time that they are expected to cost
	atLastSample bool          // some were waiting when Expect was last called

	// decisions has a value for each arrival that has been admitted (nil) or refused.
	// Any waiter may take any decision; the runtime wakes them first in, first out.
	decisions chan *Refusal
}

func (b *backlog) full(most time.Duration) bool {
	return b.work >= most || b.count+len(b.decisions) >= maxBacklog
}

// decide admits or refuses about this much work, and at least one arrival.
func (b *backlog) decide(work time.Duration, r *Refusal) {
	for work > 0 && b.count > 0 {
		work -= b.remove()
		b.decisions <- r
	}
}

func (b *backlog) decideAll(r *Refusal) { b.decide(math.MaxInt64, r) }

// remove takes one arrival out of the count, and returns its share of the work.
func (b *backlog) remove() time.Duration {
	cost := b.work / time.Duration(b.count)
	b.count, b.work = b.count-1, b.work-cost
	return cost
}

// Wait returns why an arrival that Admit queued should be refused, or nil. If ctx
// ends first it returns nil, since the work itself will then see that and stop.
func (q *Queue) Wait(ctx context.Context) *Refusal {
	select {
	case r := <-q.backlog.decisions:
		return r
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.backlog.count == 0 {
		return <-q.backlog.decisions // every waiter has been decided, so one is for this one
	}
	q.backlog.remove()
	return nil
}
