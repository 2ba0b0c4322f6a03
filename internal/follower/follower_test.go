package follower_test

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/follower"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// clock returns a time on the n'th day of a test. The days lie ahead, so that a
// Writer, which reads the real clock, takes them all for recent.
func clock(day, hour, minute int) time.Time {
	return time.Date(2100, time.March, 10+day, hour, minute, 0, 0, time.UTC)
}

// A source is an app's stream, as its SDK would export it.
type source struct {
	store.Stream
	began    time.Time
	lifetime schema.Row
}

func newSource(began time.Time) *source {
	return &source{Stream: store.Stream{Writer: "w", Engine: "brave"}, began: began}
}

func (s *source) search(status engine.Status, n int64) *source {
	s.lifetime[status] += n
	s.lifetime[schema.Results] += 3 * n
	s.lifetime[schema.Millis] += 7 * n
	s.lifetime[schema.ScoreNegative] += 5 * n
	s.lifetime[schema.FirstBucket(status)+schema.Column(s.lifetime[status]%3)] += n
	return s
}

func (s *source) ok(n int64) *source { return s.search(engine.StatusOK, n) }

// A series is one exported point.
type series struct {
	store.Stream
	began, at time.Time
	first     schema.Column
	values    []int64
}

// collect returns every counter, then a histogram for each status with calls.
func (s *source) collect(at time.Time) (points []series) {
	for c := range schema.NumCounts {
		points = append(points, series{s.Stream, s.began, at, c, []int64{s.lifetime[c]}})
	}
	for status := range engine.Status(schema.NumStatuses) {
		if first := schema.FirstBucket(status); s.lifetime[status] > 0 {
			points = append(points, series{s.Stream, s.began, at, first, slices.Clone(s.lifetime[first:][:schema.NumBuckets])})
		}
	}
	return points
}

// A fleet is a Valkey and the Followers that write to it.
type fleet struct {
	*testing.T
	store  store.Store
	server *valkeytest.Server
}

func startFleet(t *testing.T) fleet {
	t.Parallel()
	server := valkeytest.Start(t)
	return fleet{t, connect(t, server.Addr), server}
}

func connect(t *testing.T, addr string) store.Store {
	conn, err := valkeyconn.Open(addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return store.Store{Conn: conn, Layout: store.DefaultLayout()}
}

func (f fleet) follower() *follower.Follower { return follower.New(f.store) }

// try writes points as one batch that arrives at the time of the latest.
func (f fleet) try(to *follower.Follower, points []series) ([]follower.Gap, error) {
	f.Helper()
	b := to.NewBatch(slices.MaxFunc(points, func(x, y series) int { return x.at.Compare(y.at) }).at)
	for _, p := range points {
		if err := b.Add(p.Stream, p.began, p.at, p.first, p.values...); err != nil {
			f.Error(err)
		}
	}
	return to.Write(f.Context(), b)
}

func (f fleet) send(to *follower.Follower, points ...[]series) []follower.Gap {
	f.Helper()
	gaps, err := f.try(to, slices.Concat(points...))
	if err != nil {
		f.Error(err)
	}
	return gaps
}

func (f fleet) read(key string) map[string]string {
	f.Helper()
	client, err := f.store.Client(f.Context())
	if err != nil {
		f.Fatal(err)
	}
	fields, err := client.Do(f.Context(), client.B().Hgetall().Key(key).Build()).AsStrMap()
	if err != nil {
		f.Fatal(err)
	}
	return fields
}

// day returns an engine's stored detail, having checked its hash against that.
func (f fleet) day(name string, day int) (row schema.Row) {
	f.Helper()
	keys := f.store.Keys(name, clock(day, 0, 0))
	if err := schema.Unpack(row[:], f.read(keys.Detail)[store.DayField]); err != nil {
		f.Fatal(err)
	}
	want := map[string]string{}
	for i, n := range []int64{
		row.Calls(), row[schema.Results], row[engine.StatusError] + row[engine.StatusTimeout], row[engine.StatusRateLimited],
		row[schema.Millis], row[schema.ScorePositive] - row[schema.ScoreNegative],
	} {
		want[store.HashFields[i]] = strconv.FormatInt(n, 10)
	}
	if got := f.read(keys.Hash); !maps.Equal(got, want) && (len(got) > 0 || row.Calls()+row[schema.Results] > 0) {
		f.Fatalf("%s is %v, but its detail says %v", keys.Hash, got, want)
	}
	return row
}

// wantCalls checks the calls of each day from day 0, in every column that shows them.
func (f fleet) wantCalls(want ...int64) {
	f.Helper()
	for day, calls := range want {
		row, timed := f.day("brave", day), int64(0)
		for _, n := range row[schema.FirstBucket(0):] {
			timed += n
		}
		if row.Calls() != calls || row[schema.Results] != 3*calls || timed != calls {
			f.Errorf("day %d has %d calls, %d results and %d latencies, want %d calls", day, row.Calls(), row[schema.Results], timed, calls)
		}
	}
}

func TestDayEndsAtItsLastPoint(t *testing.T) {
	f := startFleet(t)
	s, to := newSource(clock(0, 9, 0)), f.follower()
	f.send(to, s.ok(5).collect(clock(0, 23, 59)))
	f.send(to, s.ok(2).collect(clock(1, 0, 0)))
	f.send(f.follower(), s.ok(4).collect(clock(1, 23, 59)))
	// One batch may hold several days, in any order.
	second := s.ok(1).collect(clock(2, 23, 59))
	f.send(to, s.ok(8).collect(clock(3, 0, 0)), second)
	f.wantCalls(5, 6, 1, 8)
}

func TestLatePointCountsTowardsTheNextDay(t *testing.T) {
	f := startFleet(t)
	s := newSource(clock(0, 9, 0))
	f.send(f.follower(), s.ok(5).collect(clock(0, 23, 58)))

	// The last collection straddles midnight, and its later half overtakes.
	s.ok(2)
	f.send(f.follower(), s.collect(clock(1, 0, 0))[schema.NumStatuses:])
	f.send(f.follower(), s.collect(clock(0, 23, 59))[:schema.NumStatuses])
	f.wantCalls(5, 2)
}

func TestCallsGoToTheHourOfTheirPoint(t *testing.T) {
	f := startFleet(t)
	s, to := newSource(clock(0, 9, 0)), f.follower()
	f.send(to, s.ok(5).collect(clock(0, 9, 59)))
	f.send(to, s.ok(2).collect(clock(0, 11, 0)))
	detail := f.read(f.store.Keys("brave", clock(0, 0, 0)).Detail)
	for hour, want := range map[int]int64{9: 5, 10: 0, 11: 2} {
		var row schema.Row
		if err := schema.Unpack(row[:], detail[store.HourField(hour)]); err != nil || row.Calls() != want {
			t.Errorf("hour %d has %d calls (%v), want %d", hour, row.Calls(), err, want)
		}
	}
}

func TestStreamThatBeganYesterdayCountsFromZero(t *testing.T) {
	f := startFleet(t)
	f.send(f.follower(), newSource(clock(0, 23, 59)).ok(5).collect(clock(1, 0, 0)))
	f.wantCalls(0, 5)
}

func TestOldStreamCountsFromItsFirstPoint(t *testing.T) {
	f := startFleet(t)
	s := newSource(clock(-30, 0, 0))
	first := s.ok(1000).collect(clock(0, 9, 0))
	f.send(f.follower(), first)
	f.wantCalls(0)

	// The first error brings a histogram that claims to be as old as the rest.
	f.send(f.follower(), s.ok(2).search(engine.StatusError, 1).collect(clock(0, 9, 1)))
	f.send(f.follower(), first)
	f.send(f.follower(), s.ok(4).collect(clock(1, 0, 0)))
	f.wantCalls(3, 4)
}

func TestEngineAddedToAFollowedAppCountsFromZero(t *testing.T) {
	f := startFleet(t)
	first, added := newSource(clock(0, 9, 0)), newSource(clock(0, 9, 0))
	first.Engine = "first"
	for day := range 7 {
		f.send(f.follower(), first.ok(1).collect(clock(day, 9, 1)))
	}
	f.send(f.follower(), added.ok(5).collect(clock(6, 9, 2)))
	f.wantCalls(0, 0, 0, 0, 0, 0, 5)
}

func TestEngineThatValkeyForgotIsNotTakenForNew(t *testing.T) {
	f := startFleet(t)
	first, second, to := newSource(clock(0, 9, 0)), newSource(clock(0, 9, 0)), f.follower()
	first.Engine = "first"
	for day := range 3 {
		f.send(to, first.ok(1).collect(clock(day, 9, 1)))
		f.send(f.follower(), second.ok(100).collect(clock(day, 9, 1)))
	}
	f.server.Do("FLUSHALL")
	f.send(to, first.collect(clock(2, 9, 2)), second.collect(clock(2, 9, 2)))
	f.send(to, second.ok(1).collect(clock(2, 9, 3)))
	f.wantCalls(0, 0, 1)
}

func TestSilentStreamResumesWhileItsLedgerLasts(t *testing.T) {
	f := startFleet(t)
	s := newSource(clock(0, 9, 0))
	f.send(f.follower(), s.ok(5).collect(clock(0, 9, 1)))
	f.send(f.follower(), s.ok(2).collect(clock(3, 9, 0)))
	f.wantCalls(5, 0, 0, 2)

	// After a longer silence, nothing says how much was counted.
	f.send(f.follower(), s.ok(100).collect(clock(8, 9, 0)))
	f.send(f.follower(), s.ok(1).collect(clock(8, 9, 1)))
	f.wantCalls(5, 0, 0, 2, 0, 0, 0, 0, 1)
}

func TestNothingCountsUntilEveryCounterHasArrived(t *testing.T) {
	f := startFleet(t)
	points := newSource(clock(0, 9, 0)).ok(5).collect(clock(0, 9, 1))
	gaps := f.send(f.follower(), points[4:])
	if len(gaps) != 1 || gaps[0].Engine != "brave" || !slices.Equal(gaps[0].Missing, []string{"search.engine.calls"}) {
		t.Errorf("got gaps %v, want the calls of brave", gaps)
	}
	f.wantCalls(0)

	if gaps := f.send(f.follower(), points[:4]); len(gaps) > 0 {
		t.Errorf("got gaps %v after the rest arrived", gaps)
	}
	f.wantCalls(5)
}

func TestFollowerRestoresTheDayThatValkeyLost(t *testing.T) {
	f := startFleet(t)
	s, to := newSource(clock(-30, 0, 0)), f.follower()
	f.send(to, s.ok(1000).collect(clock(0, 9, 0)))
	f.send(to, s.ok(5).collect(clock(0, 9, 1)))

	f.server.Do("FLUSHALL")
	f.send(to, s.collect(clock(0, 9, 2)))
	f.wantCalls(5)

	f.server.Do("FLUSHALL")
	f.send(to, s.ok(2).collect(clock(1, 0, 0)))
	f.wantCalls(0, 2)
}

func TestEvictedLedgerIsNotCountedAgain(t *testing.T) {
	f := startFleet(t)
	s := newSource(clock(0, 9, 0))
	f.send(f.follower(), s.ok(5).collect(clock(0, 23, 59)))
	f.server.Do("DEL", f.store.Keys("brave", clock(0, 0, 0)).Ledger)
	f.send(f.follower(), s.collect(clock(1, 0, 0)))
	f.send(f.follower(), s.ok(2).collect(clock(1, 0, 1)))
	f.wantCalls(5, 2)
}

func TestBrokenConnectionCountsOnce(t *testing.T) {
	f := startFleet(t)
	proxy := valkeytest.StartProxy(t, f.server.Addr)
	s, to := newSource(clock(0, 9, 0)), follower.New(connect(t, proxy.Addr))
	for day, fault := range []valkeytest.Fault{valkeytest.DropReply, valkeytest.Cut, valkeytest.Delay} {
		for minute := range 2 { // the first strikes a seal, and the second a write
			points := s.ok(1).collect(clock(day, 10, minute))
			proxy.Set(fault)
			if _, err := f.try(to, points); err == nil || errors.Is(err, store.ErrBadKey) {
				t.Fatalf("got %v, want an error that invites a retry", err)
			}
			f.send(to, points)
		}
	}
	proxy.DeliverLate()
	f.wantCalls(2, 2, 2)
}

func TestBadKeyBlocksOnlyItsEngine(t *testing.T) {
	f := startFleet(t)
	wrongType, damaged := newSource(clock(0, 9, 0)), newSource(clock(0, 9, 0))
	wrongType.Engine, damaged.Engine = "wrong type", "damaged"
	f.server.Do("SET", f.store.Keys(wrongType.Engine, clock(0, 0, 0)).Hash, "text")
	f.server.Do("HSET", f.store.Keys(damaged.Engine, clock(0, 0, 0)).Ledger, "b:w", "text")

	for _, bad := range []*source{wrongType, damaged} {
		points := slices.Concat(bad.ok(1).collect(clock(0, 9, 1)), newSource(clock(0, 9, 0)).ok(5).collect(clock(1, 0, 0)))
		if _, err := f.try(f.follower(), points); !errors.Is(err, store.ErrBadKey) || !strings.Contains(err.Error(), bad.Engine) {
			t.Errorf("got %v, want a bad key of %q", err, bad.Engine)
		}
		f.wantCalls(0, 5)
	}
}

func TestBatchRefusesBadPoints(t *testing.T) {
	now, id := clock(0, 9, 0), store.Stream{Writer: "w", Engine: "brave"}
	for name, c := range map[string]struct {
		series
		want error
	}{
		"no engine":       {series{store.Stream{Writer: "w"}, now, now, 0, []int64{1}}, follower.ErrName},
		"brace in engine": {series{store.Stream{Writer: "w", Engine: "a}"}, now, now, 0, []int64{1}}, follower.ErrName},
		"long writer":     {series{store.Stream{Writer: strings.Repeat("w", 129), Engine: "e"}, now, now, 0, []int64{1}}, follower.ErrName},
		"long ago":        {series{id, clock(-9, 0, 0), clock(-2, 8, 59), 0, []int64{1}}, follower.ErrTime},
		"far ahead":       {series{id, now, clock(0, 10, 1), 0, []int64{1}}, follower.ErrTime},
		"no start":        {series{id, time.Unix(0, 0), now, 0, []int64{1}}, follower.ErrTime},
		"start after end": {series{id, clock(1, 0, 0), now, 0, []int64{1}}, follower.ErrTime},
		"negative":        {series{id, now, now, 0, []int64{-1}}, follower.ErrValue},
	} {
		b := follower.New(store.Store{Layout: store.DefaultLayout()}).NewBatch(now)
		if err := b.Add(c.Stream, c.began, c.at, c.first, c.values...); !errors.Is(err, c.want) || !b.Empty() {
			t.Errorf("%s: got %v, want %v and an empty batch", name, err, c.want)
		}
	}
}
