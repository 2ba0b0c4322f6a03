package stats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// MaxDays is the most days that a [Query] may ask for.
const MaxDays = 3660

// A Reader reads stats from Valkey, and never writes. It is safe for concurrent
// use.
type Reader struct {
	conn   *valkeyconn.Conn
	layout store.Layout
}

// NewReader returns a Reader that connects on first use.
func NewReader(opts ...Option) (*Reader, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	conn, err := c.conn()
	if err != nil {
		return nil, err
	}
	return &Reader{conn, c.layout}, nil
}

// Close disconnects, unless the client came from [WithClient].
func (r *Reader) Close() { r.conn.Close() }

// Location returns the time zone in which the stats' days end.
func (r *Reader) Location() *time.Location { return r.layout.Location }

// A Query says which stats to read. Its zero value is every engine's today.
type Query struct {
	// Engines are the engines to read. With none, they are found by a SCAN of the
	// whole database, whose cost grows with the number of keys of any kind.
	Engines []string

	Last     time.Time // any instant of the last day; zero means now
	Days     int       // how many days, up to MaxDays; zero means one
	HourDays int       // how many of the latest days come with Detail.Hours
}

// A Result is what a [Query] found.
type Result struct {
	Days     []Day     // by engine, then earliest first; days without a hash are left out
	Problems []Problem // in order of key
}

// A Problem is a foreign or broken key, which was skipped. If it is a day's
// detail, the day is read without it.
type Problem struct {
	Key    string
	Reason string // a phrase, such as "not a hash"
}

// String returns the problem as one printable line.
func (p Problem) String() string { return fmt.Sprintf("skipped key %.200q: %s", p.Key, p.Reason) }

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
	starts := []time.Time{r.layout.Day(q.Last)} // latest first
	for len(starts) < q.Days {
		starts = append(starts, r.layout.PreviousDay(starts[len(starts)-1]))
	}
	client, nodes, err := r.connect(ctx)
	if err != nil {
		return Result{}, err
	}

	f, ctx := newFetcher(ctx, client, r.layout)
	if q.HourDays > 0 {
		f.hoursFrom = starts[min(q.HourDays, len(starts))-1]
	}
	var foreign []Problem
	if len(q.Engines) == 0 {
		foreign, err = r.scan(ctx, nodes, func(at address) {
			if !at.start.After(starts[0]) && !at.start.Before(starts[len(starts)-1]) {
				f.add(at)
			}
		})
	}
	for _, engine := range slices.Compact(slices.Sorted(slices.Values(q.Engines))) {
		for _, start := range starts {
			f.add(address{engine: engine, start: start})
		}
	}
	result, errFetch := f.wait()
	if err := cmp.Or(errFetch, err); err != nil {
		return Result{}, fmt.Errorf("reading from Valkey: %w", err)
	}

	result.Problems = append(result.Problems, foreign...)
	slices.SortFunc(result.Problems, func(a, b Problem) int { return strings.Compare(a.Key, b.Key) })
	slices.SortFunc(result.Days, func(a, b Day) int {
		return cmp.Or(strings.Compare(a.Engine, b.Engine), a.Start.Compare(b.Start))
	})
	return result, nil
}

// A Span is the starts of the first and last day for which an engine has a key.
type Span struct {
	Engine      string
	First, Last time.Time
}

// Engines lists every engine that has a key, in order of name. It scans the
// whole database, but opens no key.
func (r *Reader) Engines(ctx context.Context) ([]Span, error) {
	_, nodes, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	spans := map[string]Span{}
	_, err = r.scan(ctx, nodes, func(at address) {
		s, known := spans[at.engine]
		if !known || at.start.Before(s.First) {
			s.First = at.start
		}
		if !known || at.start.After(s.Last) {
			s.Last = at.start
		}
		s.Engine = at.engine
		spans[at.engine] = s
	})
	if err != nil {
		return nil, fmt.Errorf("reading from Valkey: %w", err)
	}
	return slices.SortedFunc(maps.Values(spans), func(a, b Span) int { return strings.Compare(a.Engine, b.Engine) }), nil
}
