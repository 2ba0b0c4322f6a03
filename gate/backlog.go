package gate

import "iter"

// A fate is what became of a call, other than an answer.
type fate uint8

const (
	pending   fate = iota
	void           // it says nothing of the engine, as with a bad query or an early cancellation
	abandoned      // the caller gave up on an overdue answer, but the engine may only be slow
	timedOut
	failed
	denied // it failed for a reason that lasts, such as a bad key
)

func (f fate) isFailure() bool { return f >= timedOut }

// keptWaiting reports whether the engine may still have the call in its queue.
func (f fate) keptWaiting() bool { return f == pending || f == abandoned || f == timedOut }

const (
	maxBacklog = 1 << 14 // calls remembered; older ones are forgotten
	maxScan    = 256     // calls looked at for one decision
)

// A backlog is the calls that were sent after the newest one that the engine has
// answered, in the order in which they were sent.
//
// That order is what makes the gate's evidence sound. The order in which calls
// end misleads: out of a burst to a healthy engine, the few errors all come back
// first, and the few timeouts all last. And one slow call means nothing once a
// later call has overtaken it, so a long tail leaves the backlog short.
type backlog struct {
	first, next uint64     // the numbers of the oldest call, and of the one to come
	ring        []sentCall // call n is at n modulo the length, a power of two
}

type sentCall struct {
	at   instant
	fate fate
}

func (b *backlog) call(n uint64) *sentCall { return &b.ring[n&uint64(len(b.ring)-1)] }

// add notes a call, and returns its number.
func (b *backlog) add(now instant) uint64 {
	if size := int(b.next - b.first); size == maxBacklog {
		b.first++
	} else if size == len(b.ring) {
		old := *b
		b.ring = make([]sentCall, max(2*size, 4))
		for n := b.first; n < b.next; n++ {
			*b.call(n) = *old.call(n)
		}
	}
	*b.call(b.next) = sentCall{at: now}
	b.next++
	return b.next - 1
}

// answered forgets call n and all before it, and reports whether it was still here.
func (b *backlog) answered(n uint64) bool {
	here := n >= b.first
	b.first = max(b.first, n+1)
	return here
}

// ended notes the fate of call n, and reports whether it was still here.
func (b *backlog) ended(n uint64, f fate) bool {
	if n < b.first {
		return false
	}
	b.call(n).fate = f
	for b.first < b.next && b.call(b.first).fate == void {
		b.first++
	}
	for b.first < b.next && b.call(b.next-1).fate == void {
		b.next--
	}
	return true
}

func (b *backlog) clear() { b.first = b.next }

// from yields the calls from n onwards.
func (b *backlog) from(n uint64) iter.Seq[sentCall] {
	return func(yield func(sentCall) bool) {
		for end := min(b.next, n+maxScan); n < end; n++ {
			if !yield(*b.call(n)) {
				return
			}
		}
	}
}

// waiting counts the calls that were sent before t and have been kept waiting.
func (b *backlog) waiting(t instant) (count int) {
	for c := range b.from(b.first) {
		if c.at >= t {
			break
		}
		if c.fate.keptWaiting() {
			count++
		}
	}
	return count
}

// A streak is a run of failed calls, with no call among them that may yet succeed.
type streak struct{ failed, denied int } // the denied are among the failed

// streakAround returns the streak that holds call n.
func (b *backlog) streakAround(n uint64) (s streak) {
	start := n
	for start > b.first && n-start < maxScan/2 && b.call(start-1).fate != pending {
		start--
	}
	for c := range b.from(start) {
		if c.fate == pending {
			break
		}
		if c.fate.isFailure() {
			s.failed++
		}
		if c.fate == denied {
			s.denied++
		}
	}
	return s
}
