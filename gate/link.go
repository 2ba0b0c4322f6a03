package gate

import (
	"context"
	"crypto/rand"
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
	away, stopped  atomic.Bool

	// These belong to the link's goroutine.
	clock  clock     // Valkey's, which all replicas share; zero until it has answered
	read   time.Time // by that clock, how far the news has been read
	reread instant
}

func newLink(g *Gate, conn *valkeyconn.Conn, layout store.Layout) *link {
	k := &link{gate: g, id: rand.Text()[:12]}
	if conn != nil {
		k.store, k.called, k.urgent = gatestore.New(conn, layout), make(chan struct{}, 1), make(chan struct{}, 1)
	}
	return k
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

// start runs the link until stop is called.
func (k *link) start() (stop func()) {
	if k.store == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for k.report(ctx, k.exchange(ctx)); k.wait(ctx); {
			k.report(ctx, k.exchange(ctx))
		}
	}()
	return func() {
		k.stopped.Store(true)
		cancel()
		<-done
		k.flush()
	}
}

// wait returns when the next exchange is due, or false if ctx ends first.
func (k *link) wait(ctx context.Context) bool {
	now, pace, least := k.gate.now(), never, gather
	for l := range k.gate.allLanes() {
		pace = min(pace, l.pace(now))
	}
	if k.away.Load() {
		least = checkEvery
	}
	due, check := time.After(pace), time.After(checkEvery)
	if !backoff.Sleep(ctx, least) {
		return false
	}
	var called <-chan struct{}
	for {
		select {
		case <-ctx.Done():
			return false
		case <-check:
			called = k.called
			continue
		case <-called:
		case <-k.urgent:
		case <-due:
		}
		return true
	}
}

// exchange sends what this replica has to tell, and takes in the news.
func (k *link) exchange(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	g := k.gate
	var notes map[string]gatestore.Notes
	if k.clock != (clock{}) {
		notes = k.untold()
	}
	sent := g.now()
	if sent >= k.reread {
		k.read, k.reread = time.Time{}, sent+rereadEvery
	}
	read, news, err := k.store.Exchange(ctx, k.read, notes)
	if err != nil {
		k.read = time.Time{} // the next server may have other data, and another clock
		return err
	}
	now := g.now()
	// The offset is known only to within the round trip, so a smaller change is noise.
	if epoch := read.Add(-sent - (now-sent)/2); epoch.Sub(k.clock.epoch).Abs() > now-sent+time.Millisecond {
		k.clock = clock{epoch}
	}
	k.read = read
	for name, n := range notes {
		g.lane(name).told(n, k.id)
	}
	for name, n := range news {
		g.lane(name).shared.heard = n
	}
	for l := range g.allLanes() {
		l.hear(k, now)
	}
	if len(k.untold()) > 0 {
		k.hurry()
	}
	return nil
}

func (k *link) untold() map[string]gatestore.Notes {
	now, notes := k.gate.now(), map[string]gatestore.Notes{}
	for l := range k.gate.allLanes() {
		if n := l.untold(k, now); !n.IsZero() {
			notes[l.name] = n
		}
	}
	return notes
}

// report logs that Valkey has gone or come back.
func (k *link) report(ctx context.Context, err error) {
	switch away := err != nil; {
	case ctx.Err() != nil, k.away.Swap(away) == away:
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
