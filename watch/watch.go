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

	// readTimeout is far beyond what the whole history of ten thousand engines
	// takes. A connection that falls silent in a read ends much sooner by itself.
	readTimeout = 2 * time.Minute
)

// ErrClosed is what [Watcher.Wait] returns if the Watcher was closed before any
// read had ended.
var ErrClosed = errors.New("the watcher is closed")

// A reader is the part of [stats.Reader] that a Watcher uses.
type reader interface {
	Ping(context.Context) error
	Location() *time.Location
	Read(context.Context, stats.Query) (stats.Result, error)
	Gates(context.Context, []string) ([]stats.Gate, error)
}

// A Watcher follows the stats that one reader reads. It is safe for concurrent
// use.
type Watcher struct {
	reader reader
	config config
	latest atomic.Pointer[Snapshot]

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu         sync.Mutex
	refreshing chan struct{} // closed when the refresh ends; nil while none runs
	due        time.Time     // when the next may begin

	// Only the one refresh that runs uses these.
	history   history
	discovery discovery
	tracker   tracker
	listeners listeners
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
	w := &Watcher{reader: reader, config: c, history: history{reader: reader, named: c.engines}}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.discovery = discovery{reader: reader, running: &w.running}
	w.listeners = c.startListeners(w.ctx)
	w.latest.Store(new(Snapshot))
	if !c.onDemand {
		w.running.Go(w.poll)
	}
	return w
}

// Snapshot returns what is known now. Until the first read has ended it is
// empty; see [Watcher.Wait].
func (w *Watcher) Snapshot() *Snapshot { return w.latest.Load() }

// Wait is Snapshot, once the first read has ended. With [OnDemand], it also
// waits for a new read if one is due. If a read failed, the snapshot's Err says
// why. Wait's own error is ctx's, or [ErrClosed].
func (w *Watcher) Wait(ctx context.Context) (*Snapshot, error) {
	if w.config.onDemand || w.Snapshot().isEmpty() {
		select {
		case <-w.refreshIfDue():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if s := w.Snapshot(); !s.isEmpty() {
		return s, nil
	}
	return nil, ErrClosed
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
	w.mu.Lock()
	w.cancel() // under the lock, so that no refresh begins during the wait
	w.mu.Unlock()
	w.running.Wait()
}

func (w *Watcher) poll() {
	for {
		<-w.refreshIfDue()
		w.mu.Lock()
		due := w.due
		w.mu.Unlock()
		select {
		case <-time.After(time.Until(due)):
		case <-w.ctx.Done():
			return
		}
	}
}

// refreshIfDue returns a channel that is closed once the snapshot is fresh.
// Callers share one refresh, which outlives any that leave.
func (w *Watcher) refreshIfDue() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.refreshing != nil {
		return w.refreshing
	}
	done, began := make(chan struct{}), time.Now()
	if began.Before(w.due) || w.ctx.Err() != nil {
		close(done)
		return done
	}
	w.refreshing = done
	w.running.Go(func() {
		defer close(done)
		w.refresh()
		w.mu.Lock()
		defer w.mu.Unlock()
		// A rest at least as long as the work keeps a huge fleet from taking a whole core.
		w.refreshing, w.due = nil, began.Add(max(w.config.interval, 2*time.Since(began)))
	})
	return done
}

// refresh publishes the next snapshot, and tells of what has changed.
func (w *Watcher) refresh() {
	began := time.Now()
	s, err := w.read()
	if w.ctx.Err() != nil {
		return
	}
	if err != nil {
		w.history.forget() // the server may come back with other data
		s = new(*w.Snapshot())
		if s.Err == nil {
			s.FailingSince = began.In(w.reader.Location())
			w.config.log.Warn("cannot read the engines' stats; verdicts and weights stay as they were", "error", err)
		}
		s.Err = err
	}
	w.latest.Store(s)
	w.listeners.tell(w.tracker.update(s, w.now()))
}

func (w *Watcher) now() time.Time { return time.Now().In(w.reader.Location()) }

func (w *Watcher) read() (*Snapshot, error) {
	ctx, cancel := context.WithTimeout(w.ctx, pingTimeout)
	defer cancel()
	if err := w.reader.Ping(ctx); err != nil {
		return nil, err
	}
	h := &w.history
	if len(h.named) == 0 && h.canUpdate(w.now()) { // otherwise it reads everything, and so scans
		if scan, ok := w.discovery.before(w.ctx); ok {
			h.noteScan(scan, w.now())
		}
		defer w.discovery.after(w.ctx)
	}
	ctx, cancel = context.WithTimeout(w.ctx, readTimeout)
	defer cancel()
	if err := h.update(ctx, w.now()); err != nil {
		return nil, err
	}

	s := new(Snapshot)
	if len(h.names) > 0 {
		var err error
		if s.Gates, err = w.reader.Gates(ctx, h.names); err != nil {
			return nil, err
		}
	}
	s.Time = w.now() // after the read, so that nothing in it lies in the future
	s.Days, s.Problems = h.result()
	s.Assessment = quality.Assess(s.Days, s.Time)
	s.index = make(map[string]int, len(s.Reports))
	for i := range s.Reports {
		s.index[s.Reports[i].Engine] = i
	}
	return s, nil
}
