package gate

import (
	"context"
	"crypto/rand"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/internal/backoff"
	"github.com/otelsearch/otelsearch/internal/gatestore"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

const (
	// checkEvery is how often a replica that has calls and no trouble asks for news,
	// which is mostly an operator's. An idle one does not ask.
	checkEvery = 2 * time.Second

	// gather is the least time between exchanges, so that a flood of failures makes
	// no flood of scripts.
	gather = 100 * time.Millisecond

	// rereadEvery is how often an exchange reads everything, which renews the keys.
	rereadEvery = time.Hour

	exchangeTimeout = 2 * time.Second // enough to connect, with TLS, from far away
	briefTimeout    = time.Second     // for Close and Resume, whose callers wait
)

// A link exchanges notes with the other replicas, in the background. No call waits
// for it, and without it each replica decides alone.
type link struct {
	gate           *Gate
	id             string
	store          *gatestore.Store // nil without Valkey
	called, urgent chan struct{}
	away           atomic.Bool

	ctx     context.Context // ends when the gate is closed
	cancel  context.CancelFunc
	running sync.WaitGroup

	// These belong to the link's goroutine.
	clock  clock                      // Valkey's, which all replicas share; zero until it has answered
	heard  map[string]gatestore.Notes // by engine
	read   time.Time                  // how far the news has been read; zero to read everything
	reread instant
}

func (k *link) start(g *Gate, conn *valkeyconn.Conn, layout store.Layout) {
	k.gate, k.id = g, rand.Text()[:12]
	k.ctx, k.cancel = context.WithCancel(context.Background())
	if conn == nil {
		return
	}
	k.store, k.called, k.urgent = gatestore.New(conn, layout), make(chan struct{}, 1), make(chan struct{}, 1)
	k.running.Go(func() {
		for k.ctx.Err() == nil {
			k.report(k.exchange(k.ctx))
			k.wait()
		}
		k.flush()
	})
}

func (k *link) close() {
	k.cancel()
	k.running.Wait()
}

// noteCall asks for an exchange within checkEvery, and hurry for one at once.
func (k *link) noteCall() { signal(k.called) }
func (k *link) hurry()    { signal(k.urgent) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// wait returns when the next exchange is due, or the gate is closed.
func (k *link) wait() {
	pace, least := never, gather
	for l := range k.gate.allLanes() {
		pace = min(pace, l.pace())
	}
	if k.away.Load() {
		least = checkEvery
	}
	due, check := time.After(pace), time.After(checkEvery)
	backoff.Sleep(k.ctx, least)
	var called <-chan struct{}
	for {
		select {
		case <-check: // Only from now on does a mere call cause an exchange.
			called = k.called
			continue
		case <-called:
		case <-k.urgent:
		case <-due:
		case <-k.ctx.Done():
		}
		return
	}
}

// exchange sends what this replica has to tell, and takes in the news.
func (k *link) exchange(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	var notes map[string]gatestore.Notes
	if k.clock != (clock{}) { // Notes are stamped by Valkey's clock.
		notes = k.untold()
	}
	sent := k.gate.now()
	if sent >= k.reread {
		k.read, k.reread = time.Time{}, sent+rereadEvery
	}
	read, news, err := k.store.Exchange(ctx, k.read, notes)
	if err != nil {
		k.read = time.Time{} // The next server may have other data, and another clock.
		return err
	}
	if k.read.IsZero() {
		k.heard = news
	} else {
		maps.Copy(k.heard, news)
	}
	k.read = read

	// The offset is known only to within the round trip, so a smaller change is noise.
	trip := k.gate.now() - sent
	if epoch := read.Add(-sent - trip/2); epoch.Sub(k.clock.epoch).Abs() > trip+time.Millisecond {
		k.clock = clock{epoch.UTC()}
	}
	for name, heard := range k.heard {
		k.hear(k.gate.lane(name), heard)
	}
	if left := k.untold(); len(left) > 0 && !reflect.DeepEqual(left, notes) {
		k.hurry() // The news calls for a reply. Notes that did not take wait for the usual pace.
	}
	return nil
}

func (k *link) untold() map[string]gatestore.Notes {
	notes := map[string]gatestore.Notes{}
	for l := range k.gate.allLanes() {
		if n := k.tell(l, k.heard[l.name]); !n.IsZero() {
			notes[l.name] = n
		}
	}
	return notes
}

// report logs that Valkey has gone or come back.
func (k *link) report(err error) {
	switch away := err != nil; {
	case k.ctx.Err() != nil, k.away.Swap(away) == away:
	case away:
		k.gate.log.Warn("otelsearch: the gate cannot use Valkey; this replica judges engines alone", "error", err)
	default:
		k.gate.log.Info("otelsearch: the gate can use Valkey again")
	}
}

// flush sends what is left to tell. It takes two exchanges if Valkey's clock is not known yet.
func (k *link) flush() {
	ctx, cancel := context.WithTimeout(context.Background(), briefTimeout)
	defer cancel()
	for range 2 {
		if len(k.untold()) == 0 || k.exchange(ctx) != nil {
			return
		}
	}
}

// resume gives all replicas an order to resume an engine, and returns the notes as they
// were. Without Valkey the order is this replica's own, and a later exchange tells it.
func (k *link) resume(name string) (gatestore.Notes, gatestore.Order) {
	if k.store != nil && k.ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(context.Background(), briefTimeout)
		defer cancel()
		was, order, err := k.store.Resume(ctx, name)
		if err == nil {
			return was, order
		}
		k.gate.log.Warn("otelsearch: the other replicas have not been told to resume", "engine", name, "error", err)
	}
	return gatestore.Notes{}, gatestore.Order{At: time.Now()}
}
