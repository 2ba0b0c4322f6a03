package follower_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/follower"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
	"github.com/otelsearch/otelsearch/internal/writer"
)

// A route is how an app's totals reach Valkey, besides through Followers.
type route string

const (
	followersOnly route = "followers only"
	// A Writer sees every collection that is exported, as with WithForward.
	sharedReader route = "shared reader"
	// A Writer collects at other times than the OTLP exporter.
	ownReader route = "own reader"
)

// A scenario is what befalls a model, besides an unreliable network.
type scenario struct {
	route  route
	resets bool

	// Valkey loses keysLost keys at a time, up to losses times. The loss of one
	// must change no count. That of two may destroy the only record of some calls,
	// and must then be reported.
	losses, keysLost int
}

// TestEveryCallCountsOnce runs apps through several midnights. Their points are
// split, merged, reordered, lost and repeated on the way to two Followers, and
// apps and Followers restart.
func TestEveryCallCountsOnce(t *testing.T) {
	for name, s := range map[string]scenario{
		"followers only": {route: followersOnly},
		"shared reader":  {route: sharedReader},
		"own reader":     {route: ownReader},
		"resets":         {route: followersOnly, resets: true},
		"any one key":    {route: followersOnly, resets: true, losses: 100, keysLost: 1},
		"any two keys":   {route: followersOnly, losses: 1, keysLost: 2},
	} {
		t.Run(name, func(t *testing.T) {
			f := startFleet(t)
			for seed := range uint64(*seeds) {
				m := model{fleet: f, Rand: rand.New(rand.NewPCG(seed, 1)), scenario: s, engine: fmt.Sprint("seed ", seed)}
				m.run()
			}
		})
	}
}

var seeds = flag.Int("seeds", 12, "how many histories each scenario of the model test tries")

type model struct {
	fleet
	*rand.Rand
	scenario
	engine   string
	reported atomic.Bool // a Follower has told of a loss or an uncertain count

	now       time.Time
	followers [2]*follower.Follower
	inFlight  [][]series

	app     *source
	writer  *writer.Writer
	backlog []func() // observations that the Writer's Valkey has yet to see
	want    schema.Row
}

const (
	modelDays = 4
	maxDelay  = 6 * time.Hour // of a point on its way
)

func (m *model) run() {
	m.now, m.followers = clock(0, 20, 0), [2]*follower.Follower{m.follower(), m.follower()}
	m.startApp()
	for m.now.Before(clock(modelDays, 0, 5)) {
		m.app.search(engine.Status(m.IntN(int(schema.NumStatuses))), m.Int64N(4))
		if m.route == ownReader && (m.now.Hour() != 23 && m.now.Minute() != 0 || m.oneIn(2)) {
			m.observe(m.now)
			m.app.search(engine.StatusOK, m.Int64N(2))
		}
		m.export(m.oneIn(8))
		m.deliver(m.now.Add(-maxDelay))
		if m.oneIn(6) {
			m.followers[m.IntN(2)] = m.follower()
		}
		if m.oneIn(3) {
			m.flush()
		}
		if m.oneIn(5) {
			m.stopApp()
			m.startApp()
		}
		if m.resets && m.oneIn(6) && m.now.Sub(m.app.began) > maxDelay {
			m.stopApp()
			m.app.reset(m.now)
		}
		if m.losses > 0 && m.oneIn(4) {
			m.loseKeys()
		}
		m.wait()
	}
	m.stopApp()
	m.deliver(m.now.Add(time.Hour))

	m.check()
}

func (m *model) check() {
	if m.keysLost == 0 && m.reported.Load() {
		m.Errorf("%s: a loss or an uncertain count was reported, with nothing lost", m.engine)
	}
	// A hash that has outlived both its siblings looks like another tracker's, so
	// only the hash can be held to account.
	if m.keysLost > 1 {
		var queries int64
		for day := range modelDays + 1 {
			n, _ := strconv.ParseInt(m.read(m.store.Keys(m.engine, clock(day, 0, 0)).Hash)["queries"], 10, 64)
			queries += n
		}
		if queries != m.want.Calls() && !m.reported.Load() {
			m.Errorf("%s: got %d queries, want %d or a report", m.engine, queries, m.want.Calls())
		}
		return
	}
	var got schema.Row
	for day := range modelDays + 1 {
		for c, n := range m.day(m.engine, day) {
			got[c] += n
		}
	}
	if got != m.want {
		m.Errorf("%s:\n got %s\nwant %s", m.engine, schema.Pack(got[:]), schema.Pack(m.want[:]))
	}
}

// loseKeys evicts some of the keys of today's stats and of the app's checkpoints.
// The app's next export arrives before anything else is lost.
func (m *model) loseKeys() {
	m.deliver(m.now.Add(time.Hour))
	today := m.store.Keys(m.engine, m.now)
	keys := []string{today.Hash, today.Detail, today.Ledger, m.store.CheckpointKey(m.app.Writer)}
	m.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	m.evict(keys[:m.keysLost]...)
	m.losses--

	m.app.search(engine.StatusOK, 1)
	m.now = m.now.Add(time.Second)
	m.export(false)
	m.deliver(m.now.Add(time.Hour))
}

func (m *model) oneIn(n int) bool { return m.IntN(n) == 0 }

// wait lets time pass, and dwells on midnight.
func (m *model) wait() {
	if next := m.store.NextDay(m.now).Add(-2 * time.Minute); m.now.Before(next) && m.now.Sub(m.store.Day(m.now)) > time.Minute {
		m.now = m.now.Add(min(next.Sub(m.now), time.Duration(m.Int64N(int64(10*time.Hour)))))
	} else {
		m.now = m.now.Add(time.Minute)
	}
}

func (m *model) startApp() {
	m.app = &source{Stream: store.Stream{Writer: fmt.Sprint(m.Uint64()), Engine: m.engine}, began: m.now}
	if m.route != followersOnly {
		m.writer = writer.New(store.Store{Conn: m.borrow(), Layout: m.store.Layout}, slog.New(slog.DiscardHandler))
	}
	m.export(false)
	if m.keysLost > 0 {
		// Beside a lost ledger, an app that is first heard hours after its start
		// looks like one whose checkpoint was lost too.
		m.deliver(m.now.Add(time.Hour))
	}
}

func (m *model) borrow() *valkeyconn.Conn {
	client, err := m.store.Client(m.Context())
	if err != nil {
		m.Fatal(err)
	}
	return valkeyconn.Borrow(client)
}

func (m *model) stopApp() {
	m.app.search(engine.StatusOK, m.Int64N(2))
	m.export(false)
	if m.writer != nil {
		m.observe(m.now)
		m.flush()
		if err := m.writer.Close(context.Background()); err != nil {
			m.Fatal(err)
		}
	}
	for c, n := range m.app.lifetime {
		m.want[c] += n
	}
}

// export collects, and puts the points on their way in pieces.
func (m *model) export(lost bool) {
	if m.route == sharedReader {
		m.observe(m.now.Add(-1))
	}
	points := m.app.collect(m.now)
	m.Shuffle(len(points), func(i, j int) { points[i], points[j] = points[j], points[i] })
	for i := range points { // instruments are read one by one, perhaps across midnight
		points[i].at = m.now.Add(-time.Duration(m.IntN(2)))
	}
	if !lost {
		m.inFlight = slices.AppendSeq(m.inFlight, slices.Chunk(points, 4+m.IntN(len(points))))
	}
}

func (m *model) observe(at time.Time) {
	id, totals := m.app.Stream, m.app.lifetime
	m.backlog = append(m.backlog, func() { m.writer.Observe(at, id, &totals) })
}

func (m *model) flush() {
	for _, observe := range m.backlog {
		observe()
		if err := m.writer.Flush(m.Context()); err != nil {
			m.Fatal(err)
		}
	}
	m.backlog = nil
}

// deliver gives some pieces, and all from before a time, to both Followers at once.
func (m *model) deliver(before time.Time) {
	var batches [2][]series
	m.Shuffle(len(m.inFlight), func(i, j int) { m.inFlight[i], m.inFlight[j] = m.inFlight[j], m.inFlight[i] })
	m.inFlight = slices.DeleteFunc(m.inFlight, func(piece []series) bool {
		overdue := piece[0].at.Before(before)
		if !overdue && m.oneIn(2) {
			return false
		}
		to := m.IntN(2)
		batches[to] = append(batches[to], piece...)
		return overdue || !m.oneIn(4) // or it comes again
	})
	var wg sync.WaitGroup
	for i, batch := range batches {
		if len(batch) > 0 {
			wg.Go(func() {
				if r := m.send(m.followers[i], batch); len(r.Lost)+len(r.Uncertain) > 0 {
					m.reported.Store(true)
				}
			})
		}
	}
	wg.Wait()
}
