package stats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// MaxDays is the most days that a [Query] may ask for.
const MaxDays = 3660

// A Reader reads stats from Valkey, and itself never writes. It is safe for
// concurrent use.
type Reader struct {
	conn      *valkeyconn.Conn
	layout    store.Layout // as configured
	zoneGiven bool
	zone      atomic.Pointer[time.Location]
}

// NewReader returns a Reader that connects on first use.
func NewReader(opts ...Option) (*Reader, error) {
	c := config{valkey: valkeyconn.DefaultConfig(), layout: store.DefaultLayout()}
	if err := arg.Apply(&c, opts); err != nil {
		return nil, err
	}
	conn, err := c.valkey.Conn()
	if err := cmp.Or(c.layout.Check(), err); err != nil {
		return nil, err
	}
	if conn == nil {
		return nil, errors.New("no Valkey to read from: set VALKEY_URL, or use WithURL or WithClient")
	}
	r := &Reader{conn: conn, layout: c.layout, zoneGiven: c.zoneGiven}
	r.zone.Store(c.layout.Location)
	return r, nil
}

// Close disconnects, unless the client came from [WithClient].
func (r *Reader) Close() { r.conn.Close() }

// Client returns the Reader's connection, on which package watch keeps its own key.
// Do not close or keep the client.
func (r *Reader) Client(ctx context.Context) (valkey.Client, error) { return r.conn.Client(ctx) }

// Prefix returns the prefix of every key, without a final colon.
func (r *Reader) Prefix() string { return r.layout.BarePrefix() }

// Location returns the time zone in which the stats' days end. Without
// [WithLocation], it is the writers' zone as of the latest read or [Reader.Ping],
// and UTC before that.
func (r *Reader) Location() *time.Location { return r.zone.Load() }

// Ping connects, and learns the writers' time zone.
func (r *Reader) Ping(ctx context.Context) error {
	_, err := r.open(ctx)
	return err
}

// A source is where one read finds the stats.
type source struct {
	client   valkey.Client
	layout   store.Layout
	problems []Problem
}

// open connects, and settles the time zone in which the stats are to be read.
func (r *Reader) open(ctx context.Context) (source, error) {
	client, err := r.conn.Client(ctx)
	if err != nil {
		return source{}, err
	}
	s := source{client: client, layout: r.layout}
	switch stored, err := store.ReadZone(ctx, client, s.layout); {
	case err != nil:
		return s, readError(err)
	case !r.zoneGiven:
		// An evicted key does not mean that the writers have moved to UTC. An
		// unchanged zone keeps its pointer, so that times stay comparable with ==.
		s.layout.Location = r.Location()
		if loc := stored.Location; loc != nil && loc.String() != s.layout.Location.String() {
			s.layout.Location = loc
			r.zone.Store(loc)
		}
	case !stored.Agrees(s.layout.Location):
		s.problems = []Problem{{Key: s.layout.ZoneKey(), WrongZone: true, Reason: fmt.Sprintf(
			"the writers' time zone is %s, so days and hours read in %s are wrong; give no zone, to use theirs",
			stored.Location, s.layout.Location)}}
	}
	return s, nil
}

func readError(err error) error { return fmt.Errorf("reading from Valkey: %w", err) }

// A Query says which stats to read. Its zero value is every engine's today.
type Query struct {
	// Engines are the engines to read. With none, they are found by a SCAN of the
	// whole database, whose cost grows with the number of keys of any kind.
	Engines []string

	Last     time.Time // any instant of the last day; zero means now
	Days     int       // how many days, up to MaxDays; zero means one
	HourDays int       // how many of the latest days come with Detail.Hours and Detail.Minutes

	// Since leaves out the hours and minutes that had ended by then, for a caller
	// that has them already. Zero leaves out none.
	Since time.Time
}

// A Result is what a [Query] found.
type Result struct {
	Days     []Day     // by engine, then earliest first; days without stats are left out
	Problems []Problem // in order of key

	// Engines is what [Reader.Engines] returns. It is nil if the query named its
	// engines, since nothing was scanned then.
	Engines []Span
}

// A Problem is a foreign or broken key, which was skipped: one that is not a hash,
// lacks a count of queries, or has a field that is not a count. If a day's detail is
// damaged, forbidden by an ACL or of a newer format, the day is read without it.
type Problem struct {
	Key    string
	Reason string // a phrase, such as "not a hash"
	Engine string // whose key it is; empty if no engine's

	// WrongZone marks the one problem that skips no key: the zone of [WithLocation]
	// is not the writers', so every day and hour is misplaced.
	WrongZone bool
}

// String returns the problem as one printable line.
func (p Problem) String() string {
	if p.WrongZone {
		return p.Reason
	}
	return fmt.Sprintf("skipped key %.200q: %s", p.Key, p.Reason)
}

// Read returns the days that q asks for. It fails, rather than return a part of
// them, if a server that holds some cannot be read.
func (r *Reader) Read(ctx context.Context, q Query) (Result, error) {
	if q.Days < 0 || q.Days > MaxDays {
		return Result{}, fmt.Errorf("cannot read %d days; the range is 1 to %d", q.Days, MaxDays)
	}
	if slices.Contains(q.Engines, "") {
		return Result{}, errors.New("an engine's name is empty")
	}
	if q.Last.IsZero() {
		q.Last = time.Now()
	}
	src, err := r.open(ctx)
	if err != nil {
		return Result{}, err
	}
	plans := planDays(src.layout, q)
	var spans []Span
	var addresses []address
	if len(q.Engines) == 0 {
		if spans, addresses, err = src.scan(ctx, plans); err != nil {
			return Result{}, err
		}
	}
	for _, engine := range slices.Compact(slices.Sorted(slices.Values(q.Engines))) {
		for i := range plans {
			addresses = append(addresses, address{engine: engine, plan: &plans[i]})
		}
	}
	days, problems, err := src.fetch(ctx, addresses)
	if err != nil {
		return Result{}, readError(err)
	}
	problems = slices.Concat(src.problems, problems)
	slices.SortFunc(problems, func(a, b Problem) int { return strings.Compare(a.Key, b.Key) })
	problems = slices.Compact(problems) // SCAN may repeat a key
	return Result{Days: days, Problems: problems, Engines: spans}, nil
}

// A Span is the starts of the first and last day for which an engine has a key.
type Span struct {
	Engine      string
	First, Last time.Time
}

// Engines lists every engine that has a key, in order of name. It scans the
// whole database, but opens no key.
func (r *Reader) Engines(ctx context.Context) ([]Span, error) {
	src, err := r.open(ctx)
	if err != nil {
		return nil, err
	}
	spans, _, err := src.scan(ctx, nil)
	return spans, err
}
