package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

const (
	timeout      = 4 * time.Second // enough to connect, with TLS, from far away
	closeTimeout = time.Second
	retryEvery   = 500 * time.Millisecond

	// firstSign is how long a new replica gives Valkey to send anything. That takes
	// three round trips with TLS.
	firstSign = 700 * time.Millisecond

	// rejoinFor is how long replicas keep to their shares once Valkey is back, so that
	// all have reported their calls before any spends what seems to be left.
	rejoinFor = 3 * time.Second

	// A replica greets Valkey to be counted, and to notice lost data while it is idle.
	// Replicas start together, so the first greetings are closer.
	firstGreeting, greetEvery = time.Second, 4 * time.Minute

	// presumedReplicas is the size of a fleet that Valkey has never told of.
	presumedReplicas = 4
)

// A state says how a replica decides.
type state uint8

const (
	connected state = iota // Valkey decides
	away                   // the replica keeps to its share
	rejoining              // it keeps to its share, and Valkey checks the quotas too
)

// A view is what a replica knows of Valkey and of the fleet.
type view struct {
	state     state
	replicas  int64
	skew      time.Duration // Valkey's clock less this replica's
	roundTrip time.Duration
}

// now returns the time by Valkey's clock, which all replicas share.
func (v view) now() time.Time { return time.Now().Add(v.skew) }

func (v view) onShares() bool { return v.state != connected }

// sharers returns among how many replicas the limits are divided.
func (v view) sharers() int64 {
	if v.onShares() {
		return v.replicas
	}
	return 1
}

// patience returns how long a call waits before it takes Valkey to be away.
func (v view) patience() time.Duration { return 250*time.Millisecond + 2*v.roundTrip }

// A link is a replica's connection to the book. It sends in the background whatever
// no call carries. An account's mutex is taken before the link's.
type link struct {
	conn     *valkeyconn.Conn // nil without Valkey, which is then away for good
	book     *Book
	log      *slog.Logger
	accounts map[string]*Account

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	wake    chan struct{}

	mu       sync.Mutex
	current  view
	rejoined *time.Timer // ends the state of rejoining
	warned   bool        // the log's last word is that Valkey is away
	epoch    string      // of Valkey's data, which changes if they are lost
	lost     bool        // every account must be told again
	posted   map[*Account]struct{}
}

func newLink(conn *valkeyconn.Conn, layout store.Layout, log *slog.Logger, accounts map[string]*Account) *link {
	l := &link{
		conn: conn, book: newBook(conn, layout, rand.Text()[:12]), log: log, accounts: accounts,
		wake: make(chan struct{}, 1), posted: map[*Account]struct{}{}, current: view{replicas: presumedReplicas},
	}
	l.ctx, l.stop = context.WithCancel(context.Background())
	if conn == nil {
		l.current = view{state: away, replicas: 1}
	}
	return l
}

func (l *link) view() view {
	if l.conn == nil {
		return l.current
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

// post has an account's changes sent soon.
func (l *link) post(a *Account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.posted[a] = struct{}{}
	l.signal()
}

func (l *link) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// send sends a call's message, and gives the reply to then on another goroutine.
func (l *link) send(m *message, then func(*reply)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.ctx.Err(); err != nil {
		go then(&reply{err: err})
		return
	}
	l.running.Go(func() { then(&l.run(l.ctx, operation{"account", m})[0]) })
}

// run performs operations in one round trip, and notes what the replies show of Valkey.
func (l *link) run(ctx context.Context, ops ...operation) []reply {
	l.mu.Lock()
	epoch := l.epoch
	l.mu.Unlock()
	timed, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	replies := l.book.run(timed, epoch, ops...)
	if err := firstError(replies); err != nil {
		l.lose(err)
	} else {
		l.hear(&replies[len(replies)-1], len(ops) == 1)
	}
	return replies
}

// hear takes in what every reply tells. Only a lone operation times the round trip.
func (l *link) hear(r *reply, lone bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := &l.current
	// Valkey read its clock at some moment of the round trip. The skew moves only as
	// far as that proves it wrong, so a slow reply does not disturb it.
	least := time.Until(r.now)
	v.skew = min(max(v.skew, least), least+r.took)
	if lone {
		v.roundTrip += (r.took - v.roundTrip) / 2
	}
	if l.epoch != "" && l.epoch != r.epoch {
		l.lost = true
		l.signal()
		if v.state != away {
			l.rejoin()
		}
	}
	// Valkey may have forgotten some replicas, which have yet to greet it again.
	if l.epoch = r.epoch; v.state == connected || r.replicas > v.replicas {
		v.replicas = max(r.replicas, 1)
	}
}

// rejoin starts the state of rejoining, or starts it afresh. mu is held.
func (l *link) rejoin() {
	if l.rejoined != nil {
		l.rejoined.Stop()
	}
	l.current.state, l.rejoined = rejoining, time.AfterFunc(rejoinFor, l.regain)
}

// regain ends the state of rejoining. Only then is Valkey said to be back, so that a
// connection which keeps dropping does not fill the log.
func (l *link) regain() {
	l.mu.Lock()
	news := l.current.state == rejoining && l.warned
	if l.current.state == rejoining {
		l.current.state, l.warned = connected, false
	}
	l.mu.Unlock()
	if news {
		l.log.Info("otelsearch: the gate can use Valkey for its limits again")
	}
}

// lose notes that Valkey has failed, and says so if that is news.
func (l *link) lose(err error) {
	l.mu.Lock()
	was, warned := l.current, l.warned
	l.current.state, l.warned = away, true
	l.mu.Unlock()
	if was.state == away {
		return
	}
	if l.signal(); !warned {
		l.log.Warn("otelsearch: the gate cannot use Valkey for its limits; this replica keeps to its share", "replicas", was.replicas, "error", err)
	}
}

func (l *link) start() {
	if l.conn != nil {
		l.running.Go(l.keepUp)
		l.running.Go(l.expectSign)
	}
}

// expectSign takes Valkey to be away if it is silent from the start. Otherwise a new
// server would hold up or refuse every call until its first connection timed out.
func (l *link) expectSign() {
	if !sleep(l.ctx, firstSign, nil) || l.conn.Reached() {
		return
	}
	l.mu.Lock()
	answered := l.epoch != ""
	l.mu.Unlock()
	if !answered {
		l.lose(errUnanswered)
	}
}

// keepUp sends what has been posted, and greets Valkey now and then.
func (l *link) keepUp() {
	greeting := time.NewTimer(0)
	defer greeting.Stop()
	for pause := firstGreeting; ; {
		var ops []operation
		select {
		case <-l.ctx.Done():
			return
		case <-l.wake:
		case <-greeting.C:
			greeting.Reset(pause)
			pause, ops = min(3*pause, greetEvery), []operation{{name: "greet"}}
			l.refresh()
		}
		if l.view().state == away {
			l.reconnect()
		} else {
			_ = l.flush(l.ctx, ops...) // a failure wakes this loop again
		}
	}
}

// reconnect returns once Valkey has heard all that this replica knows, or at Close.
func (l *link) reconnect() {
	for {
		err := l.run(l.ctx, operation{name: "greet"})[0].err
		if err == nil {
			err = l.flush(l.ctx)
		}
		if err == nil {
			break
		}
		if errors.Is(err, context.DeadlineExceeded) {
			l.conn.Close() // a new connection may find a new primary
		}
		if !sleep(l.ctx, retryEvery, nil) {
			return
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() == nil {
		l.rejoin()
	}
}

// refresh declares the quotas of each new period, and reads a few that have had no
// calls here, so that a standby's share is not of what was left long ago.
func (l *link) refresh() {
	most := 16
	for _, a := range l.accounts {
		if a.lock(); most > 0 && len(a.quotas) > 0 && time.Since(a.journal.heard) > greetEvery {
			a.journal.stale = true
			most--
		}
		a.unlock()
	}
}

// flush sends the posted accounts' messages, and then more, in one round trip.
func (l *link) flush(ctx context.Context, more ...operation) error {
	l.mu.Lock()
	lost := l.lost
	l.lost = false
	l.mu.Unlock()
	if lost {
		for _, a := range l.accounts {
			a.lock()
			a.journal.stale = true
			a.unlock()
		}
	}
	l.mu.Lock()
	posted := slices.Collect(maps.Keys(l.posted))
	clear(l.posted)
	l.mu.Unlock()

	var ops []operation
	for _, a := range posted {
		if a.lock(); a.unsent() {
			ops = append(ops, operation{"account", a.message(nil)})
		}
		a.unlock()
	}
	if len(ops)+len(more) == 0 {
		return nil
	}
	replies := l.run(ctx, append(ops, more...)...)
	for i, op := range ops {
		a := l.accounts[op.message.Account]
		v, _ := a.lock()
		a.hear(op.message, &replies[i], v)
		a.unlock()
	}
	return firstError(replies)
}

func (l *link) close() {
	l.mu.Lock()
	closing := l.conn != nil && l.ctx.Err() == nil
	if l.stop(); closing {
		l.current.state = away
	}
	l.mu.Unlock()
	if !closing {
		return
	}
	l.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := l.flush(ctx, operation{name: "leave"}); err != nil {
		l.log.Debug("otelsearch: the gate could not report its last calls to Valkey", "error", err)
	}
}
