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
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"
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
	sending chan struct{}   // held for the length of an attempt
	life    context.Context // ends when Close begins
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
		wake: make(chan struct{}, 1), sending: make(chan struct{}, 1),
		journal: journal{layout: s.Layout, born: time.Now(), streams: map[store.Stream]*stream{}},
	}
	w.running.Go(func() { w.run(ctx) })
	return w
}

// Observe takes the streams' lifetime totals as of a time. What they have grown
// by counts towards that time's day and hour.
func (w *Writer) Observe(at time.Time, totals iter.Seq2[store.Stream, *schema.Row]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.journal.observe(at, totals)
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
func (w *Writer) attempt(ctx context.Context, all bool) error {
	select {
	case w.sending <- struct{}{}:
		defer func() { <-w.sending }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		more, err := w.round(ctx, all)
		if !more {
			return err
		}
		all = false
	}
}

// round writes the days that are due, and opens new ones. It reports whether
// another round has anything to send.
func (w *Writer) round(ctx context.Context, all bool) (more bool, err error) {
	w.mu.Lock()
	lastErr, timeout := w.lastErr, sendTimeout+time.Duration(len(w.journal.streams))*timePerWrite
	w.mu.Unlock()
	sendCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	if store.IsOutage(lastErr) {
		err = w.ping(sendCtx)
	}
	if err == nil {
		w.mu.Lock()
		// Whatever broke the last attempt may have taken acknowledged writes with it.
		writes, sent := w.journal.pending(time.Now(), all || store.IsOutage(lastErr))
		ready, _ := w.journal.openings()
		w.mu.Unlock()
		if len(writes)+len(ready) == 0 && lastErr == nil {
			return false, nil
		}
		settled, errWrite := w.write(sendCtx, writes, sent)
		opened, errOpen := w.open(sendCtx)
		more, err = settled || opened, store.Worse(errWrite, errOpen)
	}
	if !more && !errors.Is(ctx.Err(), context.Canceled) {
		w.note(err)
	}
	return more, err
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

// write sends the writes, and reports whether their results call for another round.
func (w *Writer) write(ctx context.Context, writes []store.Write, sent []inFlight) (more bool, err error) {
	results := w.store.Write(ctx, writes)
	w.mu.Lock()
	more, err = w.journal.settle(sent, results)
	w.mu.Unlock()

	if i := slices.IndexFunc(results, func(r store.Result) bool { return r.Lost != "" }); i >= 0 {
		w.losses.Do(func() {
			w.log.Warn("otelsearch: Valkey had lost stats, and what is still known has been restored; "+
				"calls of ended processes and of other programs may be missing",
				"key", w.store.Keys(writes[i].Engine, writes[i].Day).Hash, "lost", results[i].Lost)
		})
	}
	if slices.ContainsFunc(results, func(r store.Result) bool { return r.Err == nil }) && !more {
		w.keepZone(ctx)
	}
	return more, err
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
	ready, previous := w.journal.openings()
	w.mu.Unlock()
	if len(ready) == 0 {
		return false, nil
	}
	seals := w.store.Seal(ctx, previous)
	w.mu.Lock()
	defer w.mu.Unlock()
	return open(ready, seals)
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
		w.sending <- struct{}{}
		w.store.Close()
	}()

	patience := w.patience(ctx)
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

// patience returns how long Close may take. Other readers shut down after this
// one, on the same context, so it leaves them a fifth of the time.
func (w *Writer) patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline) / 5 * 4
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return closePatience + time.Duration(len(w.journal.streams))*timePerWrite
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
