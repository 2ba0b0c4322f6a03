package gate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/internal/gatestore"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

const (
	// pollEvery trades Valkey's load, one script for each replica, against how
	// soon a replica hears of a suspension.
	pollEvery = 200 * time.Millisecond

	// gather is how long news waits for more news, so that a flood of failures
	// makes no flood of scripts.
	gather = 10 * time.Millisecond

	callTimeout  = 250 * time.Millisecond // the longest that a call waits for Valkey
	syncTimeout  = 2 * time.Second        // enough to connect, with TLS, from far away
	closeTimeout = time.Second

	// rejoinAfter is how long replicas keep to their shares once Valkey is back, so
	// that all have reported their calls before any spends what seems to be left.
	rejoinAfter = syncTimeout + 2*pollEvery

	// presumedReplicas is the size of a fleet that Valkey has never told of.
	presumedReplicas = 4
)

// A view is what a replica knows of the fleet. While Valkey is away, it stays as
// it last was.
type view struct {
	away               bool
	heard              bool // if not, the counts are presumed
	live, silent, rank int
}

// fleet is this replica's link to the others.
type fleet struct {
	gate   *Gate
	id     string
	layout store.Layout
	conn   *valkeyconn.Conn // nil without Valkey
	store  *gatestore.Store

	current atomic.Pointer[view]
	skew    atomic.Int64 // Valkey's clock less ours

	mu       sync.Mutex
	untold   map[*lane]struct{} // lanes that may have news for the others
	wake     chan struct{}
	lastLoss instant

	// These belong to the goroutine that syncs.
	polled    time.Time // by Valkey's clock; zero to read everything again
	roundTrip time.Duration
	day       time.Time
}

func newFleet(g *Gate, conn *valkeyconn.Conn, layout store.Layout) *fleet {
	f := &fleet{
		gate: g, id: rand.Text()[:12], layout: layout, conn: conn, store: gatestore.New(conn, layout),
		untold: map[*lane]struct{}{}, wake: make(chan struct{}, 1),
	}
	if conn == nil { // a fleet of one, whose share is the whole
		f.current.Store(&view{away: true, heard: true, live: 1})
	} else {
		f.current.Store(&view{live: presumedReplicas})
	}
	return f
}

func (f *fleet) view() *view { return f.current.Load() }

// alone reports whether there is no other replica to agree with.
func (f *fleet) alone() bool {
	v := f.view()
	return v.away || v.live == 1
}

// now returns the time by Valkey's clock, which all replicas share.
func (f *fleet) now() time.Time { return time.Now().Add(time.Duration(f.skew.Load())).UTC() }

// tell has a lane's news sent soon.
func (f *fleet) tell(l *lane) {
	if f.conn == nil {
		return
	}
	f.mu.Lock()
	f.untold[l] = struct{}{}
	f.mu.Unlock()
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// ask runs op for a call that is waiting, and reports whether Valkey answered.
// If not, the call falls back on this replica's share.
func (f *fleet) ask(ctx context.Context, deadline instant, op gatestore.Op) bool {
	if f.view().away {
		return false
	}
	timeout := min(callTimeout, (deadline-f.gate.now())/2)
	asking, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := f.store.Run(asking, op)
	if hurried := ctx.Err() != nil || timeout < callTimeout && isTimeout(err); err != nil && !hurried {
		f.lose(err)
	}
	return err == nil
}

func isTimeout(err error) bool { return errors.Is(err, context.DeadlineExceeded) }

// lose notes that Valkey has failed, and says so if that is news.
func (f *fleet) lose(err error) {
	f.mu.Lock()
	v := *f.view()
	news := !v.away
	v.away, f.lastLoss = true, f.gate.now()
	f.current.Store(&v)
	f.mu.Unlock()
	if news {
		f.gate.log.Warn("otelsearch: the gate cannot use Valkey; this replica decides alone, and keeps to its share of the limits",
			"replicas", v.live, "error", err)
	}
}

// start syncs in the background, until stop is called.
func (f *fleet) start() (stop func()) {
	if f.conn == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f.run(ctx) })
	return func() {
		cancel()
		running.Wait()
		f.leave()
	}
}

func (f *fleet) run(ctx context.Context) {
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for due := true; ctx.Err() == nil; {
		f.sync(ctx, due)
		wake := f.wake
		if f.polled.IsZero() { // Valkey is failing, so news must not hasten the next try
			wake = nil
		}
		select {
		case <-ctx.Done():
		case <-poll.C:
			due = true
		case <-wake:
			due = false
			time.Sleep(gather)
		}
	}
}

// sync sends the lanes' news and polls for that of the others. If no poll is due
// and there is no news, it does nothing.
func (f *fleet) sync(ctx context.Context, due bool) {
	var ops []gatestore.Op
	// A hung server runs what it was sent when it wakes, so send it nothing that
	// counts until it has answered a poll.
	if !f.polled.IsZero() {
		ops = f.outgoing()
	}
	if len(ops) == 0 && !due {
		return
	}
	var news gatestore.News
	timed, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	start := f.gate.now()
	err := f.store.Run(timed, append(ops, gatestore.Poll(f.id, f.polled, func(n gatestore.News) { news = n }))...)
	switch {
	case err == nil:
		f.roundTrip = f.gate.now() - start
		f.hear(news, len(ops) == 0 && !f.polled.IsZero())
	case ctx.Err() == nil:
		f.polled = time.Time{}
		f.lose(err)
		if isTimeout(err) {
			f.conn.Close() // a new connection may find a new primary
		}
	}
}

func (f *fleet) outgoing() (ops []gatestore.Op) {
	f.mu.Lock()
	untold := f.untold
	f.untold = map[*lane]struct{}{}
	f.mu.Unlock()
	for l := range untold {
		news, more := l.outgoing(max(gather, f.roundTrip))
		ops = append(ops, news...)
		if more {
			f.tell(l)
		}
	}
	return ops
}

// hear takes in the answer to a poll. One that was light shows how quick Valkey is.
func (f *fleet) hear(news gatestore.News, light bool) {
	// Valkey read its clock at some moment of the round trip. The skew moves only
	// as far as that proves it wrong, so a slow answer does not disturb it.
	least := time.Until(news.Now)
	f.skew.Store(int64(min(max(time.Duration(f.skew.Load()), least), least+f.roundTrip)))

	for _, record := range news.Changed {
		f.gate.lane(record.Engine).hear(record)
	}
	if day := f.layout.Day(news.Now); news.Joined || f.polled.IsZero() || !day.Equal(f.day) {
		f.day = day
		for l := range f.gate.allLanes() {
			l.resend()
		}
	}
	f.polled = news.Now
	if light && f.roundTrip > callTimeout {
		f.lose(fmt.Errorf("it took %v to answer", f.roundTrip.Round(time.Millisecond)))
	}

	next := &view{heard: true, live: news.Live, silent: news.Silent, rank: news.Rank}
	f.mu.Lock()
	was := f.view()
	if was.away && was.heard && f.gate.now()-f.lastLoss < rejoinAfter {
		next = was
	}
	f.current.Store(next)
	f.mu.Unlock()

	if next.silent != was.silent {
		for l := range f.gate.allLanes() {
			if l.quota != nil {
				l.quota.reserve(next)
			}
		}
	}
	if was.away && !next.away {
		f.gate.log.Info("otelsearch: the gate can use Valkey again", "replicas", next.live)
	}
}

// leave sends the last news, and frees this replica's share for the others.
func (f *fleet) leave() {
	f.mu.Lock()
	v := *f.view()
	v.away = true
	f.current.Store(&v)
	f.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	for l := range f.gate.allLanes() {
		l.resend()
	}
	_ = f.store.Run(ctx, append(f.outgoing(), gatestore.Leave(f.id))...) // if it fails, the others soon find this replica silent
	f.conn.Close()
}
