package watch

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/webhook"
)

const (
	// takeover is how long a lease must stand unchanged before its holder is taken
	// for dead. Each Watcher times that itself, so clocks need not agree.
	takeover = webhook.Timeout + 2*shareTimeout

	shareTimeout = 3 * time.Second // for one change of the shared record
	closeGrace   = time.Second     // for a post to end and be recorded, after Close
)

// A postFunc is [webhook.Hook.Post].
type postFunc func(ctx context.Context, text string) (retryIn time.Duration)

// An announcer posts changes to one webhook, at least once and nearly always once,
// however many Watchers have that webhook. It uses a transactional outbox: the swap
// that raises or clears an alarm also stores the notice, which stays in the record
// until some Watcher has posted it.
type announcer struct {
	id      string
	post    postFunc
	shared  cell
	log     *slog.Logger
	tracker tracker

	record  record
	alone   bool      // the last change of the record could not be shared
	retryAt time.Time // after a post has failed

	seenLease, seenAt time.Time // the lease's latest revision, and when it was first seen
}

// announce has each snapshot's changes posted to the webhook at url.
func (w *Watcher) announce(url string, post postFunc) {
	a := &announcer{
		id: rand.Text(), post: post, log: w.log,
		shared:  cell{w.reader, w.reader.Prefix() + "_told:" + fingerprint(url)}, // the URL itself is a secret
		tracker: tracker{statsSubject: "stats " + fingerprint(w.engines...), wake: w.Wake},
	}
	refreshed := make(chan struct{}, 1)
	w.audiences = append(w.audiences, func(*Snapshot) { offer(refreshed, struct{}{}) })
	w.running.Go(func() {
		for again := (<-chan time.Time)(nil); w.ctx.Err() == nil; {
			var s *Snapshot
			select {
			case <-refreshed:
				s = w.latest.Load()
			case <-again:
			case <-w.ctx.Done():
				return
			}
			again = a.step(w.ctx, s)
		}
	})
}

func fingerprint(texts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", texts)))
}

// step adds the changes that s, which may be nil, completes to the outbox, and makes a
// post if one is due. It returns a timer for the next post, or nil if the outbox is empty.
func (a *announcer) step(ctx context.Context, s *Snapshot) <-chan time.Time {
	var claimed []notice
	a.transact(ctx, func(r *record) {
		if claimed = nil; s != nil {
			a.tracker.update(r.Alarms, s, r.Alarms.enqueue)
		}
		if batch, wait := a.next(r); len(batch) > 0 && wait <= 0 {
			claimed, r.Lease.Holder, r.Lease.Revised = batch, a.id, revision(r.Lease.Revised)
		}
	})
	if len(claimed) > 0 && ctx.Err() == nil {
		a.send(ctx, claimed)
	}
	if batch, wait := a.next(&a.record); len(batch) > 0 {
		return time.After(wait)
	}
	return nil
}

// next returns the notices of the next post, and how long this Watcher must wait to make it.
func (a *announcer) next(r *record) (batch []notice, wait time.Duration) {
	if a.seenAt.IsZero() || !r.Lease.Revised.Equal(a.seenLease) {
		a.seenLease, a.seenAt = r.Lease.Revised, time.Now()
	}
	last := slices.MinFunc([]time.Time{r.Lease.Posted, a.seenAt}, time.Time.Compare) // a peer's clock may be ahead
	batch, due := r.Alarms.nextPost(last, time.Now())
	wait = max(time.Until(due), time.Until(a.retryAt))
	if r.Lease.Holder != "" && r.Lease.Holder != a.id {
		wait = max(wait, takeover-time.Since(a.seenAt))
	}
	return batch, wait
}

// send makes one attempt, and then gives up the lease, so that a peer can try if it failed.
func (a *announcer) send(closing context.Context, batch []notice) {
	// A post that is cut off may have arrived, and would be repeated.
	ctx, cancel := context.WithCancel(context.WithoutCancel(closing))
	defer cancel()
	defer context.AfterFunc(closing, func() { time.AfterFunc(closeGrace, cancel) })()

	retryIn := a.post(ctx, message(batch))
	a.retryAt = time.Now().Add(retryIn)
	a.transact(ctx, func(r *record) {
		if r.Lease.Revised = revision(r.Lease.Revised); r.Lease.Holder == a.id {
			r.Lease.Holder = ""
		}
		if retryIn == 0 {
			r.Lease.Posted = r.Lease.Revised
			r.Alarms.dequeue(batch)
		}
	})
}

// transact applies change to the record, with optimistic locking: change runs again
// if a peer got in first. If Valkey fails, only this Watcher's copy is changed,
// since a duplicate is better than silence.
func (a *announcer) transact(ctx context.Context, change func(*record)) {
	var r record
	err := a.shared.update(ctx, func(stored record) record {
		r = stored.merged(a.record)
		change(&r)
		return r
	})
	if err != nil && !a.alone && ctx.Err() == nil {
		a.log.Warn("cannot keep in Valkey what the webhook was told, so replicas and restarts may repeat a post", "error", err)
	}
	a.record, a.alone = r, err != nil
}
