// Package watch keeps every engine's state, incidents and weight up to date, and
// tells of changes.
//
// A [Watcher] polls Valkey in the background, so asking it never waits for the
// network. After one full read it reads only the latest minutes.
package watch

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/otelsearch/otelsearch/internal/backoff"
	"github.com/otelsearch/otelsearch/internal/webhook"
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

	// A scan for new engines walks every key in the database, so the next waits this
	// many times as long as the last took. That bounds the share of Valkey's time.
	scanRest, replicaScanRest = 25, 250

	// These hold for InEveryReplica.
	longestPause   = 5 * time.Minute
	pausePerEngine = time.Second / 50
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
	Client(context.Context) (valkey.Client, error)
	Prefix() string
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

	woken atomic.Bool // since the last refresh

	mu         sync.Mutex
	refreshing chan struct{} // closed when the refresh ends; nil while none runs
	due        time.Time     // when the next may begin
	idleUntil  time.Time     // until when only Wake or Wait brings on the next

	// Only the one refresh that runs uses these.
	history    history
	active     time.Time // when the Watcher was last woken, or found new counts
	listeners  *listeners
	announcers []*announcer
}

// New starts watching, and returns without waiting for Valkey. The caller
// closes the Watcher, and then the reader. New panics if reader or an option is
// nil, or if an option's value is out of range.
func New(reader *stats.Reader, opts ...Option) *Watcher {
	if reader == nil {
		panic("watch: the reader is nil")
	}
	return newWatcher(reader, opts).start()
}

func newWatcher(reader reader, opts []Option) *Watcher {
	c, err := newConfig(opts)
	if err != nil {
		panic("watch: " + err.Error())
	}
	w := &Watcher{reader: reader, config: c, history: history{reader: reader, named: c.engines, scanRest: scanRest}, active: time.Now()}
	if c.replica {
		w.history.scanRest = replicaScanRest
	}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.latest.Store(new(Snapshot))
	w.listeners = startListeners(w.ctx, c.onChange, c.log)
	for _, url := range c.webhooks {
		w.announce(url, webhook.New(url, c.log))
	}
	return w
}

// announce has each snapshot's changes posted to hook, which is at url.
func (w *Watcher) announce(url string, hook poster) {
	a := &announcer{id: rand.Text(), hook: hook, log: w.config.log, snapshots: make(chan *Snapshot, 1), wake: w.Wake}
	a.shared = cell{w.reader, w.reader.Prefix() + "_told:" + fingerprint(url)} // the URL itself is a secret
	a.tracker.statsSubject = "stats " + fingerprint(slices.Sorted(slices.Values(w.config.engines))...)
	w.announcers = append(w.announcers, a)
	w.running.Go(func() { a.run(w.ctx) })
}

func fingerprint(texts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", texts)))
}

func (w *Watcher) start() *Watcher {
	if !w.config.onDemand {
		w.running.Go(w.poll)
	}
	return w
}

// Snapshot returns what is known now. Until the first read has ended it is
// empty; see [Watcher.Wait].
func (w *Watcher) Snapshot() *Snapshot {
	w.Wake()
	return w.latest.Load()
}

// Wake keeps a Watcher with [InEveryReplica] reading at its interval, as Snapshot,
// Wait and Weight do too. It is cheap enough to call with every search.
func (w *Watcher) Wake() {
	if !w.woken.Load() { // a store in every search would make cores contend
		w.woken.Store(true)
	}
}

// Wait is Snapshot, once the first read has ended. With [OnDemand], or after an
// idle pause, it also waits for a new read if one is due. If a read failed, the
// snapshot's Err says why. Wait's own error is ctx's, or [ErrClosed].
func (w *Watcher) Wait(ctx context.Context) (*Snapshot, error) {
	if due, idleUntil := w.schedule(); w.Snapshot().isEmpty() || w.config.onDemand || idleUntil.After(due) {
		select {
		case <-w.refreshIfDue():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if s := w.latest.Load(); !s.isEmpty() {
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

// Close stops watching. It gives a post that is under way a second to end, and
// leaves unsent posts to other Watchers. It does not wait for an [OnChange]
// function to return, so one may call it.
func (w *Watcher) Close() {
	w.mu.Lock()
	w.cancel() // under the lock, so that no refresh begins during the wait
	w.mu.Unlock()
	w.running.Wait()
}

func (w *Watcher) poll() {
	for pause := time.Duration(0); backoff.Sleep(w.ctx, pause); {
		pause = w.config.interval
		if _, idleUntil := w.schedule(); w.woken.Load() || !time.Now().Before(idleUntil) {
			<-w.refreshIfDue()
			due, _ := w.schedule()
			pause = time.Until(due)
		}
	}
}

func (w *Watcher) schedule() (due, idleUntil time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.due, w.idleUntil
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
		w.refreshing = nil
		w.plan(began)
	})
	return done
}

// plan schedules the refresh after the one that began then. The caller holds w.mu.
func (w *Watcher) plan(began time.Time) {
	// A pause at least as long as the work keeps a huge fleet from taking a whole core.
	w.due = began.Add(max(w.config.interval, 2*time.Since(began)))
	if !w.config.replica {
		return
	}
	w.due = began.Add(max(w.due.Sub(began), time.Duration(len(w.history.engines))*pausePerEngine))
	if w.woken.Swap(false) || w.history.changed.Equal(w.history.updated) {
		w.active = began
	}
	w.idleUntil = began.Add(min(began.Sub(w.active), longestPause))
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
		s = new(*w.latest.Load())
		if s.Err == nil {
			s.FailingSince = began.In(w.reader.Location())
			w.config.log.Warn("cannot read the engines' stats; states and weights stay as they were", "error", err)
		}
		s.Err = err
	}
	w.latest.Store(s)
	for _, a := range w.announcers {
		a.update(s)
	}
	if w.listeners.update(s, w.now()) {
		w.Wake()
	}
}

func (w *Watcher) now() time.Time { return time.Now().In(w.reader.Location()) }

func (w *Watcher) read() (*Snapshot, error) {
	ctx, cancel := context.WithTimeout(w.ctx, pingTimeout)
	defer cancel()
	if err := w.reader.Ping(ctx); err != nil {
		return nil, err
	}
	ctx, cancel = context.WithTimeout(w.ctx, readTimeout)
	defer cancel()
	if err := w.history.update(ctx, w.now()); err != nil {
		return nil, err
	}

	s := new(Snapshot)
	if names := w.history.names(); len(names) > 0 {
		var err error
		if s.Gates, err = w.reader.Gates(ctx, names); err != nil {
			return nil, err
		}
	}
	s.Time = w.now() // after the read, so that nothing in it lies in the future
	s.Days, s.Problems = w.history.result()
	s.Assessment = quality.Assess(s.Days, s.Time, s.Gates...)
	s.index = make(map[string]int, len(s.Reports))
	for i := range s.Reports {
		s.index[s.Reports[i].Engine] = i
	}
	return s, nil
}
