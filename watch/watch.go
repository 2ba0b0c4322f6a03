// Package watch keeps every engine's state, incidents and weight up to date, and
// tells of changes.
//
// A [Watcher] polls Valkey in the background, so asking it never waits for the
// network. After one full read it reads only the latest minutes.
package watch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/singleflight"

	"github.com/otelsearch/otelsearch/internal/backoff"
	"github.com/otelsearch/otelsearch/internal/webhook"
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
	Client(context.Context) (valkey.Client, error)
	Prefix() string
}

// A Watcher follows the stats that one reader reads. It is safe for concurrent
// use.
type Watcher struct {
	config
	reader reader
	latest atomic.Pointer[Snapshot]
	woken  atomic.Bool // since the last refresh

	ctx        context.Context // ends at Close
	cancel     context.CancelFunc
	running    sync.WaitGroup
	refreshing singleflight.Group

	// Only the one refresh that runs uses these.
	history   history
	active    time.Time         // when the Watcher was last woken, or found new counts
	audiences []func(*Snapshot) // one for each OnChange function and webhook; none blocks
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
	w := &Watcher{config: c, reader: reader, history: history{reader: reader, named: c.engines, scanRest: c.scanRest}, active: time.Now()}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.latest.Store(new(Snapshot))
	for _, f := range c.onChange {
		w.listen(f)
	}
	for _, url := range c.webhooks {
		w.announce(url, webhook.New(url, c.log).Post)
	}
	return w
}

func (w *Watcher) start() *Watcher {
	if !w.onDemand {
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
	if s := w.Snapshot(); s.checked.IsZero() || w.onDemand || s.idleEnd.After(s.due) {
		select {
		case <-w.refreshIfDue():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if s := w.latest.Load(); !s.checked.IsZero() {
		return s, nil
	}
	return nil, ErrClosed
}

// Weight returns an engine's weight in ranking, or 1 if the engine
// has no stats. It never blocks or allocates. While Valkey cannot be read, and
// after Close, weights stay as they were.
func (w *Watcher) Weight(engine string) float64 {
	if e := w.Snapshot().engines[engine]; e != nil {
		return e.Calibration.Weight
	}
	return 1
}

// Close stops watching. It gives a post that is under way a second to end, and
// leaves unsent posts to other Watchers. It does not wait for an [OnChange]
// function to return, so one may call it.
func (w *Watcher) Close() {
	w.cancel()
	<-w.refreshIfDue() // none is due now, so this only waits for one that is running
	w.running.Wait()
}

func (w *Watcher) poll() {
	for pause := time.Duration(0); backoff.Sleep(w.ctx, pause); {
		pause = w.interval
		if w.woken.Load() || !time.Now().Before(w.latest.Load().idleEnd) {
			<-w.refreshIfDue()
			pause = time.Until(w.latest.Load().due)
		}
	}
}

// refreshIfDue returns a channel that yields once the snapshot is fresh. Callers
// share one refresh, which outlives any that leave.
func (w *Watcher) refreshIfDue() <-chan singleflight.Result {
	return w.refreshing.DoChan("", func() (any, error) {
		if w.ctx.Err() == nil && !time.Now().Before(w.latest.Load().due) {
			w.refresh()
		}
		return nil, nil
	})
}

// refresh publishes the next snapshot.
func (w *Watcher) refresh() {
	began := time.Now()
	s, err := w.read()
	if w.ctx.Err() != nil {
		return
	}
	if err != nil {
		w.history.loaded = time.Time{} // the server may come back with other data
		if s = new(*w.latest.Load()); s.Err == nil {
			s.FailingSince = began.In(w.reader.Location())
			w.log.Warn("cannot read the engines' stats; states and weights stay as they were", "error", err)
		}
		s.Err = err
	}
	if w.woken.Swap(false) || w.history.changed.Equal(w.history.updated) {
		w.active = began
	}
	s.checked = w.now()
	// A pause at least as long as the work keeps a huge fleet from taking a whole core.
	s.due = began.Add(max(w.interval, 2*time.Since(began), time.Duration(len(w.history.days))*w.pausePerEngine))
	s.idleEnd = began.Add(min(began.Sub(w.active), w.longestPause))
	w.latest.Store(s)
	for _, hear := range w.audiences {
		hear(s)
	}
}

func (w *Watcher) now() time.Time { return time.Now().In(w.reader.Location()) }

func (w *Watcher) read() (_ *Snapshot, err error) {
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
	var gates []stats.Gate
	if names := w.history.engines(); len(names) > 0 {
		if gates, err = w.reader.Gates(ctx, names); err != nil {
			return nil, err
		}
	}
	return newSnapshot(&w.history, gates, w.now()), nil // a time after the read, so that nothing read lies in the future
}
