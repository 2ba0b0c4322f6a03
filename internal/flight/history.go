package flight

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// window is how many answers a history holds. Whatever the distribution of an
	// engine's latency, only 1 answer in 257 is slower than all of the 256 before it.
	window = 256

	// Floor is the least patience with an engine that is answering. Anything shorter
	// would blame the engine for a pause of this process.
	Floor = 50 * time.Millisecond

	// stalledAfter is how many overdue calls, with no answer since they began, show
	// that an engine has stalled. One may be a hard query.
	stalledAfter = 2

	// hangsFor is for how many answers a call that hung is remembered.
	hangsFor = 64
)

// A Pace is how long an engine takes. Both times are zero until it has answered.
type Pace struct {
	Usual   time.Duration // a little over the 95th percentile
	Longest time.Duration // a healthy engine takes longer in under 1 call of 257
	Stalled bool          // its latest calls are overdue, and none has been answered since
	Hanging bool          // a recent call outlasted Usual, and then its deadline
}

// A history is a sliding window over the latencies of one engine's answers. Calls
// run on when a search stops waiting, so the sample is not censored. It is safe
// for concurrent use.
type history struct {
	answers        atomic.Int64
	misses         atomic.Int64 // since the last answer
	usual, longest atomic.Int64
	hangingUntil   atomic.Int64 // a number of answers

	mu     sync.Mutex
	ring   []time.Duration // in order of arrival
	sorted []time.Duration // the same values
}

// Pace returns what the engine's recent calls have shown.
func (h *history) Pace() Pace {
	return Pace{
		Usual: time.Duration(h.usual.Load()), Longest: time.Duration(h.longest.Load()),
		Stalled: h.misses.Load() >= stalledAfter, Hanging: h.answers.Load() < h.hangingUntil.Load(),
	}
}

func (h *history) answered(latency time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if slot := (h.answers.Add(1) - 1) % window; len(h.ring) < window {
		h.ring = append(h.ring, latency)
	} else {
		i, _ := slices.BinarySearch(h.sorted, h.ring[slot])
		h.sorted, h.ring[slot] = slices.Delete(h.sorted, i, i+1), latency
	}
	i, _ := slices.BinarySearch(h.sorted, latency)
	h.sorted = slices.Insert(h.sorted, i, latency)

	// A small sample understates the tail, and more so if it is widely spread. So
	// each estimate has a fixed margin, and others that shrink as the sample grows.
	n := time.Duration(len(h.sorted))
	median, p95, slowest := h.sorted[n/2], h.sorted[n*95/100], h.sorted[n-1]
	h.usual.Store(int64(max(p95+p95/20+p95/n, 1)))
	h.longest.Store(int64(max(slowest+slowest/8+8*slowest/n+16*(slowest-median)/n, 1)))
	h.misses.Store(0)
}

func (h *history) timedOut(latency time.Duration) {
	if latency > h.Pace().Usual { // or else its caller was in a hurry
		h.hangingUntil.Store(h.answers.Load() + hangsFor)
	}
}

// missed notes an overdue call, which began when the engine had given so many
// answers. If the engine has answered since, the delay is that call's alone.
func (h *history) missed(answers int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if answers == h.answers.Load() {
		h.misses.Add(1)
	}
}
