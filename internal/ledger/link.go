package ledger

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/internal/backoff"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

const (
	timeout = 4 * time.Second // enough to connect, with TLS, from far away

	// firstSign is how long a new replica gives Valkey to send anything. That takes
	// three round trips with TLS.
	firstSign = 700 * time.Millisecond

	// presumedReplicas is the size of a fleet that Valkey has never told of.
	presumedReplicas = 4
)

var errUnanswered = errors.New("no answer in time")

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
	epoch     string // of Valkey's data, which changes if they are lost; empty until Valkey answers
	replicas  int64
	skew      time.Duration // Valkey's clock less this replica's
	roundTrip time.Duration
	now       time.Time // by Valkey's clock; only Account.view sets it
}

// A link is a replica's connection to the book. An account's mutex is taken before
// the link's.
type link struct {
	*Book // Without Valkey its conn is nil, and the state is always away.
	id    string
	log   *slog.Logger

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	trouble chan struct{} // Valkey has failed, or lost its data

	mu      sync.Mutex
	current view
	warned  bool // the log's last word is that Valkey is away
}

func newLink(conn *valkeyconn.Conn, layout store.Layout, log *slog.Logger) *link {
	l := &link{Book: NewBook(conn, layout), id: rand.Text()[:12], log: log, trouble: make(chan struct{}, 1), current: view{replicas: presumedReplicas}}
	if l.ctx, l.stop = context.WithCancel(context.Background()); conn == nil {
		l.current = view{state: away, replicas: 1}
		l.stop()
	}
	return l
}

func (l *link) view() view {
	if l.conn != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
	}
	return l.current
}

// spawn runs f on another goroutine, unless the link is closed.
func (l *link) spawn(f func(context.Context)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() == nil {
		l.running.Go(func() { f(l.ctx) })
	}
}

// close ends the link's goroutines, and reports whether it was open.
func (l *link) close() (wasOpen bool) {
	l.mu.Lock()
	if wasOpen = l.ctx.Err() == nil; wasOpen {
		l.current.state = away
		l.stop()
	}
	l.mu.Unlock()
	l.running.Wait()
	return wasOpen
}

// run performs one of a replica's operations, and notes what the reply shows of Valkey.
func (l *link) run(ctx context.Context, operation string, m *message) (*reply, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	text, _ := json.Marshal(m) // which holds only numbers and strings
	r, err := l.do(ctx, l.id, operation, l.view().epoch, string(text))
	if err != nil {
		l.lose(err)
		return nil, err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	v := &l.current
	// Valkey read its clock at some moment of the round trip. The skew moves only as
	// far as that proves it wrong, so a slow reply does not disturb it.
	least := time.Until(time.UnixMicro(r.Now))
	v.skew = min(max(v.skew, least), least+r.took)
	v.roundTrip += (r.took - v.roundTrip) / 2
	if v.epoch != "" && v.epoch != r.Epoch && v.state != away {
		v.state = rejoining
		l.alert()
	}
	// Valkey may have forgotten some replicas, which have yet to greet it again.
	if v.epoch = r.Epoch; v.state == connected || r.Replicas > v.replicas {
		v.replicas = max(r.Replicas, 1)
	}
	return r, nil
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
	if l.alert(); !warned {
		l.log.Warn("otelsearch: the gate cannot use Valkey for its limits; this replica keeps to its share", "replicas", was.replicas, "error", err)
	}
}

// move changes the state, if it is from. Valkey is said to be back only once the
// replica has rejoined, so that a connection which keeps dropping does not fill the log.
func (l *link) move(from, to state) {
	l.mu.Lock()
	if l.current.state == from && l.ctx.Err() == nil {
		l.current.state = to
	}
	back := l.warned && l.current.state == connected
	l.warned = l.warned && !back
	l.mu.Unlock()
	if back {
		l.log.Info("otelsearch: the gate can use Valkey for its limits again")
	}
}

func (l *link) alert() {
	select {
	case l.trouble <- struct{}{}:
	default:
	}
}

// expectSign takes Valkey to be away if it is silent from the start. Otherwise a new
// server would hold up or refuse every call until its first connection timed out.
func (l *link) expectSign(ctx context.Context) {
	if backoff.Sleep(ctx, firstSign) && !l.conn.Reached() && l.view().epoch == "" {
		l.lose(errUnanswered)
	}
}
