package gate

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/gatestore"
)

const (
	// spacing stretches the time between turns. Engines count calls as they
	// arrive, often in a sliding second, and this gives up a twentieth of the rate
	// so that 50 ms of jitter puts no call too many into one.
	spacing = 1.05

	// Of those 50 ms, a call may take a turn that passed catchUp ago, so that short
	// gaps in traffic lose none. One that oversleeps its turn by stale takes another.
	catchUp = 10 * time.Millisecond
	stale   = 35 * time.Millisecond

	// horizon is how far ahead turns are given out, so that a replica that dies
	// with many calls waiting does not stop the others for long.
	horizon = time.Minute
)

// rate gives an engine's calls evenly spaced turns. Valkey keeps the time of the
// fleet's last turn.
type rate struct {
	lane     *lane
	interval time.Duration

	mu        sync.Mutex
	next      instant   // no turn is free before this, so a call that cannot wait need not ask
	nextAlone instant   // follows the last turn that was taken without Valkey
	spare     []instant // turns whose callers gave up, in order
}

func newRate(l *lane, limits Limits) *rate {
	if limits.PerSecond == 0 {
		return nil
	}
	interval := time.Duration(spacing * float64(time.Second) / limits.PerSecond)
	return &rate{lane: l, interval: max(interval, time.Microsecond), next: -never, nextAlone: -never}
}

// wait returns at the call's turn, or refuses it if that would be after giveUp.
func (r *rate) wait(ctx context.Context, giveUp, deadline instant) error {
	g := r.lane.gate
	if terms, _ := callpath.Inherited(ctx); !terms.WaitUntil.IsZero() {
		giveUp = min(giveUp, terms.WaitUntil.Sub(g.epoch))
	}
	for ctx.Err() == nil {
		now := g.now()
		turn, taken := r.take(ctx, now, min(max(giveUp, now), now+horizon), deadline)
		now = g.now()
		switch {
		case taken && turn <= now:
			return nil
		case taken:
			if err := sleep(ctx, turn-now, nil, engine.CauseRate); err != nil {
				r.giveBack(turn)
				return err
			}
			if g.now()-turn < stale {
				return nil
			}
		case turn > giveUp:
			return &engine.RefusedError{Cause: engine.CauseRate, Until: time.Now().Add(turn - now)}
		default: // ask again when it is within the horizon, but not all at once
			_ = sleep(ctx, turn-now-rand.N(horizon), nil, engine.CauseRate)
		}
	}
	return gaveUp(ctx, engine.CauseRate)
}

// take returns the next turn, and takes it unless it is after latest.
func (r *rate) take(ctx context.Context, now, latest, deadline instant) (turn instant, taken bool) {
	g := r.lane.gate
	r.mu.Lock()
	past, _ := slices.BinarySearch(r.spare, now-catchUp)
	if r.spare = r.spare[past:]; len(r.spare) > 0 && r.spare[0] <= latest {
		defer r.mu.Unlock()
		turn, r.spare = r.spare[0], r.spare[1:]
		return turn, true
	}
	next, earliest := r.next, max(r.nextAlone-now, -catchUp)
	r.mu.Unlock()
	if next > latest {
		return next, false
	}

	answered := g.fleet.ask(ctx, deadline, gatestore.Turn(r.lane.name, r.interval, earliest, latest-now, func(wait time.Duration, ok bool) {
		// The wait began at some moment of the round trip. The call must not be
		// early, and next must not be late.
		turn, taken, next = g.now()+wait, ok, now+wait
	}))
	r.mu.Lock()
	defer r.mu.Unlock()
	if !answered {
		return r.takeAlone(latest)
	}
	if taken {
		next += r.interval
	}
	r.next = max(r.next, next)
	return turn, taken
}

// takeAlone is take without Valkey. Replicas that know of each other take turns
// in order of rank, by the clock that they shared. mu is held.
func (r *rate) takeAlone(latest instant) (turn instant, taken bool) {
	g := r.lane.gate
	fleet, now := g.fleet.view(), g.now()
	turn = max(now-catchUp, r.next, r.nextAlone)
	round, after := r.interval*time.Duration(fleet.live), r.interval
	if !fleet.heard {
		after = round
	} else if fleet.live > 1 {
		shared := time.Duration(g.fleet.now().UnixNano()) + turn - now
		turn += round - (shared-r.interval*time.Duration(fleet.rank))%round
		after = round / 2 // which is rounded up to this replica's next turn
	}
	if turn > latest {
		return turn, false
	}
	r.nextAlone = turn + after
	return turn, true
}

// giveBack keeps a turn for the next call. Otherwise callers who cancel before
// their turns could use up all of them.
func (r *rate) giveBack(turn instant) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i, _ := slices.BinarySearch(r.spare, turn)
	r.spare = slices.Insert(r.spare, i, turn)
}
