package watch

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/webhook"
)

const (
	// Posts come from a token bucket. Changes that outnumber its tokens share one
	// post, a digest, so an outage of a whole fleet gives a few as it spreads.
	postBurst, postEvery = 3, time.Minute
	digestCost           = 2 * postEvery // more changes are likely to follow one

	// overdraft is how many further tokens only the start of an incident may spend,
	// so that it does not wait behind recoveries and warnings.
	overdraft = 3

	// takeover is how long a lease must stand unchanged before its holder is taken
	// for dead. Each Watcher times that itself, so clocks need not agree.
	takeover = webhook.Timeout + 2*shareTimeout

	shareTimeout = 3 * time.Second // for one change of the shared record
	closeGrace   = time.Second     // for a post to end and be recorded, after Close
)

// A poster is a [webhook.Hook].
type poster interface {
	Post(ctx context.Context, text string) (retryIn time.Duration)
}

// An announcer posts changes to one webhook, at least once and nearly always once,
// however many Watchers have that webhook. It uses a transactional outbox: the swap
// that raises or clears an alarm also stores the notice, which stays in the record
// until some Watcher has posted it.
type announcer struct {
	id        string
	hook      poster
	shared    cell
	log       *slog.Logger
	snapshots chan *Snapshot // the latest that has not been seen
	wake      func()         // asks for further snapshots

	tracker tracker
	record  record
	alone   bool      // the last change of the record could not be shared
	retryAt time.Time // after a post has failed

	seenLease, seenAt time.Time // the lease's latest revision, and when it was first seen
}

// update hands s over without waiting, in place of any that has not been seen.
func (a *announcer) update(s *Snapshot) {
	for !offer(a.snapshots, s) {
		select {
		case <-a.snapshots:
		default:
		}
	}
}

func (a *announcer) run(ctx context.Context) {
	// A post that is cut off may have arrived, and would be repeated.
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(closeGrace, cancel) })

	var again <-chan time.Time
	for ctx.Err() == nil {
		var s *Snapshot
		select {
		case s = <-a.snapshots:
		case <-again:
		case <-ctx.Done():
			return
		}
		var batch []notice
		a.transact(ctx, func(r *record) {
			a.enqueue(r, s)
			batch = a.claim(r)
		})
		if len(batch) > 0 && ctx.Err() == nil {
			a.post(lingering, batch)
		}
		if again = nil; len(a.record.unsent()) > 0 {
			again = time.After(time.Until(a.turn(&a.record)))
		}
	}
}

// transact applies change to the record, with optimistic locking: change runs again
// if a peer got in first. If Valkey fails, only this Watcher's copy is changed,
// since a duplicate is better than silence.
func (a *announcer) transact(ctx context.Context, change func(*record)) {
	bounded, cancel := context.WithTimeout(ctx, shareTimeout)
	defer cancel()
	for {
		text, err := a.shared.load(bounded)
		stored := decodeRecord(text)
		r := stored.merged(a.record)
		change(&r)
		if next := r.encode(); err == nil && next != stored.encode() {
			var swapped bool
			if swapped, err = a.shared.swap(bounded, text, next); err == nil && !swapped {
				continue
			}
		}
		if err != nil && !a.alone && ctx.Err() == nil {
			a.log.Warn("cannot keep in Valkey what the webhook was told, so replicas and restarts may repeat a post", "error", err)
		}
		a.record, a.alone = r, err != nil
		return
	}
}

// enqueue adds the changes that s completes to the outbox. s may be nil.
func (a *announcer) enqueue(r *record, s *Snapshot) {
	if s == nil {
		return
	}
	a.tracker.update(r.Alarms, s, time.Now(), func(subject string, c Change) {
		// If the webhook has been failing for long, the latest start and end suffice.
		unsent := r.Alarms[subject].Unsent
		r.setUnsent(subject, slices.Concat(unsent[max(0, len(unsent)-1):], []notice{newNotice(subject, c)}))
	})
	if len(a.tracker.holds) > 0 {
		a.wake()
	}
}

// turn returns when this Watcher may next post.
func (a *announcer) turn(r *record) time.Time {
	if a.seenAt.IsZero() || !r.Lease.Revised.Equal(a.seenLease) {
		a.seenLease, a.seenAt = r.Lease.Revised, time.Now()
	}
	spare := (postBurst - 1) * postEvery
	if slices.ContainsFunc(r.unsent(), func(n notice) bool { return n.Kind == Degraded }) {
		spare += overdraft * postEvery
	}
	// Neither an overdraft nor a peer's clock that is ahead makes the wait longer than this.
	wait := min(r.Lease.Refill.Add(-spare).Sub(a.seenAt), digestCost)
	if r.Lease.Holder != "" && r.Lease.Holder != a.id {
		wait = max(wait, takeover)
	}
	return a.seenAt.Add(max(wait, a.retryAt.Sub(a.seenAt), 0))
}

// claim takes the lease and returns the notices of the next post, if it is time for one.
func (a *announcer) claim(r *record) []notice {
	batch := r.unsent()
	if len(batch) == 0 || a.turn(r).After(time.Now()) {
		return nil
	}
	r.Lease.Holder, r.Lease.Revised = a.id, revision(r.Lease.Revised)
	if len(batch) <= postBurst && time.Until(r.Lease.Refill) <= time.Duration(postBurst-len(batch))*postEvery {
		return batch[:1] // there is a token for each
	}
	return batch
}

// post makes one attempt, and then gives up the lease, so that a peer can try if it failed.
func (a *announcer) post(ctx context.Context, batch []notice) {
	retryIn := a.hook.Post(ctx, message(batch))
	a.retryAt = time.Now().Add(retryIn)
	a.transact(ctx, func(r *record) {
		if r.Lease.Revised = revision(r.Lease.Revised); r.Lease.Holder == a.id {
			r.Lease.Holder = ""
		}
		if retryIn > 0 {
			return
		}
		cost := postEvery
		if len(batch) > 1 {
			cost = digestCost
		}
		owed := min(max(time.Until(r.Lease.Refill), 0), (postBurst+overdraft-1)*postEvery)
		r.Lease.Refill = time.Now().UTC().Add(owed + cost)
		for _, sent := range batch {
			r.setUnsent(sent.Subject, slices.DeleteFunc(slices.Clone(r.Alarms[sent.Subject].Unsent), func(n notice) bool {
				return n.Time.Equal(sent.Time)
			}))
		}
	})
}

// unsent returns the outbox, earliest first.
func (r *record) unsent() (all []notice) {
	for _, a := range r.Alarms {
		all = append(all, a.Unsent...)
	}
	slices.SortFunc(all, func(a, b notice) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Subject, b.Subject)) })
	return all
}

func (r *record) setUnsent(subject string, unsent []notice) {
	a := r.Alarms[subject]
	a.Unsent, a.Revised = unsent, revision(a.Revised)
	r.Alarms[subject] = a
}
