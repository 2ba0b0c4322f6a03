// Package writer delivers the totals of this process to Valkey exactly once. It
// runs beside the calls, and so knows where each day began.
package writer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

const (
	retryEvery  = time.Second
	sendTimeout = 5 * time.Second
	// patience is how long Close goes on trying a Valkey that refuses at once.
	patience = 2 * time.Second
)

// A Writer delivers this process's totals in the background. It is safe for
// concurrent use.
type Writer struct {
	store store.Store
	log   *slog.Logger

	wake    chan struct{}
	sending chan struct{}   // held for the length of an attempt
	life    context.Context // ends when Close begins
	stop    context.CancelFunc
	done    chan struct{}

	mu      sync.Mutex
	journal journal
	health  Health
	trouble trouble
}

// Health is how delivery is going.
type Health struct {
	Backlog     int64 // calls that Valkey has not acknowledged
	Failures    int64 // attempts in which some write failed
	LastSuccess time.Time
}

// trouble is the kind of the current failure. The log speaks when it changes.
type trouble int

const (
	none trouble = iota
	badKey
	unavailable
)

// New starts a Writer. It owns the store's connection until Close.
func New(s store.Store, log *slog.Logger) *Writer {
	ctx, stop := context.WithCancel(context.Background())
	w := &Writer{
		store: s, log: log, life: ctx, stop: stop, done: make(chan struct{}),
		wake: make(chan struct{}, 1), sending: make(chan struct{}, 1),
		journal: journal{layout: s.Layout, born: time.Now(), streams: map[store.Stream]*stream{}},
	}
	go w.run(ctx)
	return w
}

// Observe takes the streams' lifetime totals as of a time. What they have grown
// by counts towards that time's day and hour.
func (w *Writer) Observe(at time.Time, totals iter.Seq2[store.Stream, *schema.Row]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.journal.observe(at, totals)
}

// Send has what was observed written in the background.
func (w *Writer) Send() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Health reports how delivery is going.
func (w *Writer) Health() Health {
	w.mu.Lock()
	defer w.mu.Unlock()
	h := w.health
	h.Backlog, _ = w.journal.backlog()
	return h
}

func (w *Writer) run(ctx context.Context) {
	defer close(w.done)
	// Connecting now shows a wrong address at start, not at the first search.
	if _, err := w.store.Client(ctx); err != nil && ctx.Err() == nil {
		w.note(err)
	}
	resend := time.NewTicker(store.ResendEvery)
	defer resend.Stop()
	var retry <-chan time.Time
	for wait := retryEvery; ; {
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
			retry, wait = nil, retryEvery
		} else {
			retry, wait = time.After(wait), min(2*wait, store.ResendEvery)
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

// round makes one pass. It reports whether that has made more days ready to send.
func (w *Writer) round(ctx context.Context, all bool) (more bool, err error) {
	w.mu.Lock()
	// Whatever broke the last attempt may have taken acknowledged writes with it.
	writes, sent := w.journal.pending(time.Now(), all || w.trouble == unavailable)
	due, _ := w.journal.openings()
	idle := len(writes)+len(due) == 0 && w.trouble == none
	w.mu.Unlock()
	if idle {
		return false, nil
	}

	sendCtx, cancel := context.WithTimeout(ctx, sendTimeout+time.Duration(len(writes)+len(due))*time.Millisecond)
	defer cancel()
	if _, err = w.store.Client(sendCtx); err == nil {
		results := w.store.Write(sendCtx, writes)
		w.mu.Lock()
		more, err = w.journal.settle(sent, results)
		w.mu.Unlock()
		opened, errOpen := w.open(sendCtx)
		more, err = more || opened, store.Worse(err, errOpen)
	}
	if !more && !errors.Is(ctx.Err(), context.Canceled) {
		w.note(err)
	}
	return more, err
}

// note records how an attempt went.
func (w *Writer) note(err error) {
	w.mu.Lock()
	was := w.trouble
	switch {
	case err == nil:
		w.trouble, w.health.LastSuccess = none, time.Now()
	case errors.Is(err, store.ErrBadKey):
		w.trouble = badKey
		w.health.Failures++
	default:
		w.trouble = unavailable
		w.health.Failures++
	}
	changed := w.trouble != was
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
	if calls, dirty := w.journal.backlog(); dirty {
		return &UnwrittenError{Calls: calls, Err: err}
	}
	return nil
}

// Close flushes for the last time and disconnects.
func (w *Writer) Close(ctx context.Context) error {
	w.stop()
	<-w.done
	defer func() {
		w.sending <- struct{}{} // for good, or a late Flush would connect again
		w.store.Close()
	}()

	// Other readers shut down after this one, on the same context.
	retryFor := patience
	if deadline, ok := ctx.Deadline(); ok {
		retryFor = min(retryFor, time.Until(deadline)/2)
	}
	for until := time.Now().Add(retryFor); ; {
		err := w.flush(ctx)
		if err == nil || errors.Is(err, store.ErrBadKey) || time.Now().After(until) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(retryFor / 8):
		}
	}
}

// An UnwrittenError says how many calls Valkey has not acknowledged, and why.
type UnwrittenError struct {
	Calls int64
	Err   error
}

func (e *UnwrittenError) Error() string {
	if e.Calls == 1 {
		return fmt.Sprintf("otelsearch: 1 call is unwritten: %v", e.Err)
	}
	return fmt.Sprintf("otelsearch: %d calls are unwritten: %v", e.Calls, e.Err)
}

func (e *UnwrittenError) Unwrap() error { return e.Err }
