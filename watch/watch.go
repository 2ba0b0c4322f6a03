// Package watch keeps the latest verdicts on engines and their weights, and
// tells of changes.
//
// A [Watcher] polls Valkey in the background, so asking it never waits for the
// network. After one full read it reads only what can have changed.
package watch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

const (
	// pingTimeout is how long a Valkey that hangs can go unnoticed. It leaves
	// time to pass over a dead sentinel.
	pingTimeout = 8 * time.Second

	// readTimeout ends a read from a Valkey that has answered the ping. It is far
	// beyond what the whole history of ten thousand engines takes.
	readTimeout = 2 * time.Minute
)

// ErrClosed is what [Watcher.Wait] returns if the Watcher was closed first.
var ErrClosed = errors.New("the watcher is closed")

// A reader is the part of [stats.Reader] that a Watcher uses.
type reader interface {
	Ping(context.Context) error
	Location() *time.Location
	Read(context.Context, stats.Query) (stats.Result, error)
}

// A Watcher follows the stats that one reader reads. It is safe for concurrent
// use.
type Watcher struct {
	reader reader
	config config

	latest atomic.Pointer[Snapshot]
	ready  chan struct{} // closed when the first read has ended
	closed <-chan struct{}
	cancel context.CancelFunc
	polls  sync.WaitGroup
}

// New starts watching, and returns without waiting for Valkey. The caller
// closes the Watcher, and then the reader. New panics if reader or an option is
// nil, or if an option's value is out of range.
func New(reader *stats.Reader, opts ...Option) *Watcher {
	if reader == nil {
		panic("watch: the reader is nil")
	}
	return start(reader, opts)
}

func start(reader reader, opts []Option) *Watcher {
	c, err := newConfig(opts)
	if err != nil {
		panic("watch: " + err.Error())
	}
	ctx, cancel := context.WithCancel(context.Background())
	w := &Watcher{reader: reader, config: c, ready: make(chan struct{}), closed: ctx.Done(), cancel: cancel}
	w.latest.Store(new(Snapshot))

	scans := make(chan stats.Result)
	w.polls.Go(func() { w.poll(ctx, scans) })
	if len(c.engines) == 0 {
		w.polls.Go(func() { w.discover(ctx, scans) })
	}
	return w
}

// Snapshot returns what is known now. Until the first read has ended it is
// empty; see [Watcher.Wait].
func (w *Watcher) Snapshot() *Snapshot { return w.latest.Load() }

// Wait is Snapshot, once the first read has ended. If that read failed, the
// snapshot's Err says why. Wait's own error is ctx's, or [ErrClosed].
func (w *Watcher) Wait(ctx context.Context) (*Snapshot, error) {
	if s := w.Snapshot(); !s.Time.IsZero() || s.Err != nil {
		return s, nil
	}
	select {
	case <-w.ready:
		return w.Snapshot(), nil
	case <-w.closed:
		return nil, ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Weight returns an engine's [quality.Calibration] weight, or 1 if the engine
// has no stats. It never blocks or allocates. While Valkey cannot be read, and
// after Close, weights stay as they were.
func (w *Watcher) Weight(engine string) float64 {
	s := w.Snapshot()
	if i, known := s.index[engine]; known {
		return s.Calibrations[i].Weight
	}
	return 1
}

// Close stops watching, and drops the changes that have not been told yet. It
// does not wait for an [OnChange] function to return, so one may call it.
func (w *Watcher) Close() {
	w.cancel()
	w.polls.Wait()
}

// poll publishes a snapshot at each interval, and when a scan finds an engine.
func (w *Watcher) poll(ctx context.Context, scans <-chan stats.Result) {
	h := newHistory(w.reader, w.config.engines)
	listeners := w.config.startListeners(ctx)
	var changes tracker
	ticker := time.NewTicker(w.config.interval)
	defer ticker.Stop()

	for first := true; ; first = false {
		s := w.refresh(ctx, h)
		if ctx.Err() != nil {
			return
		}
		w.latest.Store(s)
		if first {
			close(w.ready)
		}
		listeners.tell(changes.update(s, time.Now().In(w.reader.Location())))

		for due := false; !due; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				due = true
			case scan := <-scans:
				due = h.noteScan(scan, time.Now())
			}
		}
	}
}

// refresh returns the next snapshot.
func (w *Watcher) refresh(ctx context.Context, h *history) *Snapshot {
	began := time.Now()
	s, err := w.read(ctx, h)
	if err == nil {
		return s
	}
	h.forget() // the server may come back with other data
	failed := *w.Snapshot()
	if failed.Err == nil {
		failed.FailingSince = began.In(w.reader.Location())
		if ctx.Err() == nil {
			w.config.log.Warn("cannot read the engines' stats; verdicts and weights stay as they were", "error", err)
		}
	}
	failed.Err = err
	return &failed
}

func (w *Watcher) read(ctx context.Context, h *history) (*Snapshot, error) {
	pingCtx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if err := w.reader.Ping(pingCtx); err != nil {
		return nil, err
	}
	ctx, cancel = context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if err := h.update(ctx, time.Now().In(w.reader.Location())); err != nil {
		return nil, err
	}

	// The time is taken after the read, so that nothing in it lies in the future.
	s := &Snapshot{Time: time.Now().In(w.reader.Location())}
	s.Days, s.Problems = h.result()
	s.Assessment = quality.Assess(s.Days, s.Time)
	s.index = make(map[string]int, len(s.Reports))
	for i := range s.Reports {
		s.index[s.Reports[i].Engine] = i
	}
	return s, nil
}
