// Package writer delivers the totals of this process to Valkey exactly once. It
// sends running totals, which are idempotent, so any failure is met by sending
// again. docs/storage.md defines the terms.
//
// The [Writer] decides when to send, and does the I/O. Its journal decides what to
// send, and holds a day for each engine and date.
package writer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/otelsearch/otelsearch/internal/backoff"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

const (
	// sendTimeout is how long Valkey may take to answer, besides timePerWrite for
	// each stream.
	sendTimeout  = 5 * time.Second
	timePerWrite = time.Millisecond

	// closePatience is how long Close tries without a deadline: enough for a
	// reconnection, and short enough for a program that someone is waiting for.
	closePatience = 2 * time.Second
	// closeRetryEvery is the longest wait between Close's attempts.
	closeRetryEvery = 250 * time.Millisecond
)

var retries = backoff.Policy{First: time.Second, Longest: store.ResendEvery}

// A Writer delivers this process's totals in the background. It is safe for
// concurrent use.
type Writer struct {
	store store.Store
	log   *slog.Logger

	wake    chan struct{}
	sending *semaphore.Weighted // held for the length of an attempt
	life    context.Context     // ends when Close begins
	stop    context.CancelFunc
	running sync.WaitGroup

	losses    rate.Sometimes // paces the warning that Valkey has lost data
	otherZone sync.Once
	zoneKept  time.Time // guarded by sending

	mu      sync.Mutex
	journal journal
	health  record.Health
	lastErr error // of the last attempt
}

// New starts a Writer. It owns the store's connection until Close.
func New(s store.Store, log *slog.Logger) *Writer {
	ctx, stop := context.WithCancel(context.Background())
	w := &Writer{
		store: s, log: log, losses: rate.Sometimes{Interval: time.Minute}, life: ctx, stop: stop,
		wake: make(chan struct{}, 1), sending: semaphore.NewWeighted(1),
		journal: journal{layout: s.Layout, born: time.Now(), streams: map[store.Stream]*stream{}},
	}
	w.running.Go(func() { w.run(ctx) })
	return w
}

// Observe takes a stream's lifetime totals as of a time. What they have grown
// by counts towards that time's day and hour.
func (w *Writer) Observe(at time.Time, id store.Stream, totals *schema.Row) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.journal.observe(at, id, totals)
}

// Send starts a write of the observed totals in the background.
func (w *Writer) Send() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Health reports how delivery is going.
func (w *Writer) Health() record.Health {
	w.mu.Lock()
	defer w.mu.Unlock()
	h := w.health
	h.Backlog, _ = w.journal.backlog()
	return h
}

func (w *Writer) run(ctx context.Context) {
	// Connecting now shows a wrong address at start, not at the first search.
	if _, err := w.store.Client(ctx); err != nil && ctx.Err() == nil {
		w.note(err)
	}
	resend := time.NewTicker(store.ResendEvery)
	defer resend.Stop()
	var retry <-chan time.Time
	for failures := 0; ; {
		all := false
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		case <-retry:
		case <-resend.C:
			all = true
		}
		if w.attempt(ctx, all) == nil {
			retry, failures = nil, 0
		} else {
			failures++
			retry = time.After(retries.Delay(failures))
		}
	}
}

// attempt sends what has changed or, with all, every recent day.
func (w *Writer) attempt(ctx context.Context, all bool) (err error) {
	if err := w.sending.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.sending.Release(1)
	for more := true; more; all = false {
		more, err = w.round(ctx, all)
	}
	return err
}

// round writes the days that are due, and opens new ones. It reports whether
// another round has anything to send.
func (w *Writer) round(ctx context.Context, all bool) (more bool, err error) {
	w.mu.Lock()
	lastErr := w.lastErr
	w.mu.Unlock()
	sendCtx, cancel := context.WithTimeout(ctx, sendTimeout+w.allowance())
	defer cancel()

	var sent int
	if store.IsOutage(lastErr) {
		all, err = true, w.ping(sendCtx) // the outage may have taken acknowledged writes with it
	}
	if err == nil {
		sent, more, err = w.write(sendCtx, all)
		opened, errOpen := w.open(sendCtx)
		more, err = more || opened, store.Worse(err, errOpen)
	}
	idle := sent == 0 && err == nil && lastErr == nil
	if !more && !idle && !errors.Is(ctx.Err(), context.Canceled) {
		w.note(err)
	}
	return more, err
}

// allowance returns the time that the streams add to a timeout.
func (w *Writer) allowance() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Duration(len(w.journal.streams)) * timePerWrite
}

// ping avoids building a whole backlog's requests for a server that is still away.
// It is skipped in a cluster, where one node says nothing of the others.
func (w *Writer) ping(ctx context.Context) error {
	client, err := w.store.Client(ctx)
	if err != nil || client.Mode() == valkey.ClientModeCluster {
		return err
	}
	return client.Do(ctx, client.B().Ping().Build()).NonValkeyError()
}

// write sends the pending days, and reports whether their results call for another round.
func (w *Writer) write(ctx context.Context, all bool) (sent int, more bool, err error) {
	w.mu.Lock()
	days, writes := w.journal.pending(time.Now(), all)
	w.mu.Unlock()

	succeeded := false
	for i, r := range w.store.Write(ctx, writes) {
		w.mu.Lock()
		more = w.journal.settle(days[i], writes[i], r) || more
		w.mu.Unlock()
		succeeded, err = succeeded || r.Err == nil, store.Worse(err, r.Err)
		if r.Lost != "" {
			w.losses.Do(func() {
				w.log.Warn("otelsearch: Valkey had lost stats, and what is still known has been restored; "+
					"calls of ended processes and of other programs may be missing",
					"key", w.store.Keys(writes[i].Engine, writes[i].Day).Hash, "lost", r.Lost)
			})
		}
	}
	if succeeded && !more {
		w.keepZone(ctx)
	}
	return len(writes), more, err
}

// keepZone renews the time zone that readers look up. No count depends on the
// zone's key, so a failure is only retried with the next write.
func (w *Writer) keepZone(ctx context.Context) {
	if time.Since(w.zoneKept) < store.ResendEvery {
		return
	}
	err := w.store.KeepZone(ctx)
	if errors.Is(err, store.ErrOtherZone) {
		w.otherZone.Do(func() { w.log.Warn("otelsearch: days will be mixed up", "error", err) })
	} else if err != nil {
		return
	}
	w.zoneKept = time.Now()
}

// open seals the days before those that are ready, and reports whether it opened any.
func (w *Writer) open(ctx context.Context) (opened bool, err error) {
	w.mu.Lock()
	days, previous := w.journal.unopened()
	w.mu.Unlock()
	seals := w.store.Seal(ctx, previous)

	w.mu.Lock()
	defer w.mu.Unlock()
	for i, seal := range seals {
		if store.IsOutage(seal.Err) { // but a damaged yesterday must not hold up today
			err = seal.Err
			continue
		}
		days[i].open(seal)
		opened = true
	}
	return opened, err
}

// note records how an attempt went, and logs when the kind of failure changes.
func (w *Writer) note(err error) {
	w.mu.Lock()
	changed := (err == nil) != (w.lastErr == nil) || store.IsOutage(err) != store.IsOutage(w.lastErr)
	if w.lastErr = err; err == nil {
		w.health.LastSuccess = time.Now()
	} else {
		w.health.Failures++
	}
	w.mu.Unlock()

	if changed && err == nil {
		w.log.Info("otelsearch: stats are reaching Valkey again")
	} else if changed {
		w.log.Warn("otelsearch: stats are not reaching Valkey, and are kept in memory until they do", "error", err)
	}
}

// Flush sends every recent day, and returns an [*UnwrittenError] if some calls
// remain unwritten.
func (w *Writer) Flush(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.life, cancel)()
	return w.flush(ctx)
}

func (w *Writer) flush(ctx context.Context) error {
	err := w.attempt(ctx, true)
	if err != nil && ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) {
		err = w.attempt(ctx, true) // a connection that broke while idle fails once
	}
	if err == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if calls, unwritten := w.journal.backlog(); unwritten {
		return &UnwrittenError{Calls: calls, Err: err}
	}
	return nil
}

// Close flushes for the last time, trying again while it has time, and disconnects.
func (w *Writer) Close(ctx context.Context) error {
	w.stop()
	w.running.Wait()
	defer func() {
		// Take the send lock and never release it, so that a concurrent Flush
		// cannot reopen the connection.
		_ = w.sending.Acquire(context.Background(), 1)
		w.store.Close()
	}()

	patience := closePatience + w.allowance()
	if deadline, ok := ctx.Deadline(); ok {
		patience = time.Until(deadline) / 5 * 4 // other readers shut down next, on the same context
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for err := w.flush(ctx); err != nil; {
		if !store.IsOutage(err) || !backoff.Sleep(ctx, min(patience/8, closeRetryEvery)) {
			return err
		}
		// An attempt that only ran out of time does not say what is wrong.
		if next := w.flush(ctx); next == nil || ctx.Err() == nil {
			err = next
		}
	}
	return nil
}

// An UnwrittenError says how many calls Valkey has not acknowledged, and why.
type UnwrittenError struct {
	Calls int64
	Err   error
}

func (e *UnwrittenError) Error() string {
	switch e.Calls {
	case 0:
		return fmt.Sprintf("otelsearch: some refusals or feedback are unwritten: %v", e.Err)
	case 1:
		return fmt.Sprintf("otelsearch: 1 call is unwritten: %v", e.Err)
	default:
		return fmt.Sprintf("otelsearch: %d calls are unwritten: %v", e.Calls, e.Err)
	}
}

func (e *UnwrittenError) Unwrap() error { return e.Err }
