package follower_test

import (
	"maps"
	"slices"
	"strconv"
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

var networkFailures = schema.ReasonColumn(engine.ReasonNetwork)

// optional stands for the optional counters, on both sides of the latency buckets.
var optional = []schema.Column{schema.Credits, schema.ChainLate, schema.Paused, networkFailures}

func newSource(began time.Time) *source {
	return &source{Stream: store.Stream{Writer: "w", Engine: "brave"}, began: began}
}

func (s *source) search(status engine.Status, n int64) *source {
	s.lifetime[status] += n
	s.lifetime[schema.Results] += 3 * n
	s.lifetime[schema.Millis] += 7 * n
	s.lifetime[schema.ScoreNegative] += 5 * n
	if status == engine.StatusError {
		for _, c := range optional {
			s.lifetime[c] += n
		}
	}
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

// reset has every series count from zero again.
func (s *source) reset(at time.Time) *source {
	s.began, s.lifetime = at, schema.Row{}
	return s
}

// collect returns every required counter, then the series that are not zero.
func (s *source) collect(at time.Time) (points []series) {
	for c := range schema.NumCounts {
		points = append(points, series{s.Stream, s.began, at, c, []int64{s.lifetime[c]}})
	}
	for status := range engine.Status(schema.NumStatuses) {
		if first := schema.FirstBucket(status); s.lifetime[status] > 0 {
			points = append(points, series{s.Stream, s.began, at, first, slices.Clone(s.lifetime[first:][:schema.NumBuckets])})
		}
	}
	for _, c := range optional {
		if n := s.lifetime[c]; n > 0 {
			points = append(points, series{s.Stream, s.began, at, c, []int64{n}})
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
func (f fleet) try(to *follower.Follower, points []series) (follower.Report, error) {
	f.Helper()
	b := to.NewBatch(slices.MaxFunc(points, func(x, y series) int { return x.at.Compare(y.at) }).at)
	for _, p := range points {
		if err := b.Add(p.Stream, p.began, p.at, p.first, p.values...); err != nil {
			f.Error(err)
		}
	}
	return to.Write(f.Context(), b)
}

func (f fleet) send(to *follower.Follower, points ...[]series) follower.Report {
	f.Helper()
	report, err := f.try(to, slices.Concat(points...))
	if err != nil {
		f.Error(err)
	}
	return report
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

// evict deletes keys, as a Valkey that is short of memory does.
func (f fleet) evict(keys ...string) { f.server.Do(append([]string{"DEL"}, keys...)...) }

// expire deletes a source's checkpoints.
func (f fleet) expire(s *source) { f.evict(f.store.CheckpointKey(s.Writer)) }

// keys returns those of day 0.
func (f fleet) keys() store.Keys { return f.store.Keys("brave", clock(0, 0, 0)) }

func (f fleet) wantUncertain(r follower.Report) {
	f.Helper()
	if len(r.Uncertain) != 1 || r.Uncertain[0].Engine != "brave" {
		f.Errorf("got the report %+v, want brave to be uncertain", r)
	}
}

func (f fleet) wantCertain(r follower.Report) {
	f.Helper()
	if len(r.Uncertain) > 0 {
		f.Errorf("got the report %+v, want nothing uncertain", r)
	}
}

// wantCalls checks the calls of each day from day 0, in every column that shows them.
func (f fleet) wantCalls(want ...int64) {
	f.Helper()
	for day, calls := range want {
		row, timed := f.day("brave", day), int64(0)
		for _, n := range row[schema.FirstBucket(0) : schema.LastBucket+1] {
			timed += n
		}
		if row.Calls() != calls || row[schema.Results] != 3*calls || timed != calls {
			f.Errorf("day %d has %d calls, %d results and %d latencies, want %d calls", day, row.Calls(), row[schema.Results], timed, calls)
		}
	}
}
