package dashboard

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

const (
	keptDays    = 90
	liveDays    = 2 // writers still add to yesterday after midnight
	freshFor    = 2 * time.Second
	readTimeout = 30 * time.Second

	// A full read scans the database. After one, only the live days of known
	// engines are read for this many times as long as it took, up to maxRest.
	restFactor = 50
	maxRest    = 5 * time.Minute
)

// A snapshot is the stats and the verdicts at one time. It never changes.
type snapshot struct {
	now      time.Time
	days     map[string][]stats.Day // by engine, earliest first
	problems []stats.Problem
	reports  []quality.Report // in order of name
	charts   *quality.Charts
}

func (s *snapshot) report(engine string) (quality.Report, bool) {
	i, found := slices.BinarySearchFunc(s.reports, engine, func(r quality.Report, name string) int {
		return strings.Compare(r.Engine, name)
	})
	if !found {
		return quality.Report{}, false
	}
	return s.reports[i], true
}

type reader interface {
	Read(context.Context, stats.Query) (stats.Result, error)
	Location() *time.Location
}

// A cache shares snapshots between visitors.
type cache struct {
	reader reader
	flight singleflight.Group

	// Only the call in flight touches these.
	latest            *snapshot
	history           stats.Result // from the last full read
	expires, restEnds time.Time
}

func (c *cache) get(ctx context.Context) (*snapshot, error) {
	done := c.flight.DoChan("", func() (any, error) {
		// Other visitors may be waiting, so the read outlives this one.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		return c.refresh(ctx)
	})
	select {
	case result := <-done:
		return result.Val.(*snapshot), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *cache) refresh(ctx context.Context) (*snapshot, error) {
	if time.Now().Before(c.expires) {
		return c.latest, nil
	}
	now := time.Now().In(c.reader.Location())
	result, err := c.read(ctx, now)
	if err != nil {
		c.restEnds = time.Time{} // the server may come back with other data
		return nil, err
	}
	s := &snapshot{now: now, days: map[string][]stats.Day{}, problems: result.Problems}
	for _, day := range result.Days {
		s.days[day.Engine] = append(s.days[day.Engine], day)
	}
	s.reports, s.charts = quality.Check(result.Days, now), quality.NewCharts(result.Days, now)
	c.latest, c.expires = s, time.Now().Add(freshFor)
	return s, nil
}

func (c *cache) read(ctx context.Context, now time.Time) (stats.Result, error) {
	if !now.Before(c.restEnds) {
		start := time.Now()
		result, err := c.reader.Read(ctx, stats.Query{Last: now, Days: keptDays, HourDays: quality.HourDays})
		c.history, c.restEnds = result, time.Now().Add(min(restFactor*time.Since(start), maxRest))
		return result, err
	}
	engines := slices.Collect(maps.Keys(c.latest.days))
	if len(engines) == 0 {
		return c.history, nil
	}
	live, err := c.reader.Read(ctx, stats.Query{Engines: engines, Last: now, Days: liveDays, HourDays: liveDays})
	from := dayStart(now, liveDays)
	settled := slices.DeleteFunc(slices.Clone(c.history.Days), func(d stats.Day) bool { return !d.Start.Before(from) })
	return stats.Result{Days: append(settled, live.Days...), Problems: c.history.Problems}, err
}
