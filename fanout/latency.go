package fanout

import (
	"slices"
	"sync"
	"time"
)

// How long a straggler is waited for. Longer waits lose fewer answers from
// healthy engines, and cost more when one hangs.
const (
	// An engine may take half as long again as the slowest of its last 256
	// answers. Whatever the shape of its latencies, fewer than 1 in 257 do.
	historySize = 256
	headroom    = 1.5

	// It may also take twice as long as its peers did, since a hard query slows
	// them all.
	peerFactor = 2

	// leastSlack is the least headroom, for a pause of this process or a wait for
	// its turn at a declared rate. The gate refuses a call whose turn is further off.
	leastSlack = 50 * time.Millisecond

	// An engine that missed this many searches in a row is taken to be hung, and
	// gets only the time in which it used to give nine answers in ten.
	hungAfter = 2
)

// An engine that is always cut off could never show that it is merely slow. So
// now and then one search gives it a trial: a much longer wait.
const (
	// A trial lasts for leastTrial, or for trialFactor times as long as the peers
	// took. If the last one brought no answer, it lasts twice that. An engine that
	// needs more is a straggler however reliably it answers, since every search
	// would have to wait for it.
	leastTrial  = 800 * time.Millisecond
	trialFactor = 4

	// Trials are this many searches apart, which keeps them out of the 99th
	// percentile, or this long on a quiet server.
	trialEvery    = 400
	trialInterval = 10 * time.Minute

	// The first long trial comes sooner.
	secondTrialEvery    = 200
	secondTrialInterval = 30 * time.Second
)

// slack is larger in a group that has asked for more patience.
func (c *config) slack() time.Duration { return max(leastSlack, c.minWait/2) }

// A latencyHistory knows how long one engine usually takes. It is safe for
// concurrent use.
type latencyHistory struct {
	mu        sync.Mutex
	latencies [historySize]time.Duration // a ring
	answers   int
	slowest   time.Duration // of latencies
	misses    int           // since the last answer

	untilTrial  int // searches to go
	trialDue    time.Time
	trialFailed bool // the last one brought no answer
}

func (h *latencyHistory) answered(latency time.Duration, onTrial bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	slot := &h.latencies[h.answers%historySize]
	dropped := *slot
	*slot = latency
	if latency >= h.slowest {
		h.slowest = latency
	} else if dropped == h.slowest {
		h.slowest = slices.Max(h.latencies[:])
	}
	h.answers++
	h.misses = 0
	h.trialFailed = h.trialFailed && !onTrial
	h.untilTrial--
}

func (h *latencyHistory) missed() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.misses++
	h.untilTrial--
}

// allowance returns how long the engine may take in a search in which the last
// of its peers to answer took peers.
func (h *latencyHistory) allowance(peers, slack time.Duration) (allowed time.Duration, hung bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.misses < hungAfter {
		return max(time.Duration(headroom*float64(h.slowest)), h.slowest+slack, peerFactor*peers), false
	}
	sorted, n := h.latencies, min(h.answers, historySize)
	slices.Sort(sorted[:n])
	return max(sorted[n*9/10], peers+peers/4), true
}

// trial returns how long to wait for a call that has used up its allowance, or
// zero if no trial is due.
func (h *latencyHistory) trial(peers time.Duration) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	if h.untilTrial > 0 && now.Before(h.trialDue) {
		return 0
	}
	wait := max(leastTrial, trialFactor*peers)
	if h.trialFailed {
		h.untilTrial, h.trialDue = trialEvery, now.Add(trialInterval)
		return 2 * wait
	}
	h.untilTrial, h.trialDue, h.trialFailed = secondTrialEvery, now.Add(secondTrialInterval), true
	return wait
}
