package dashboard

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

const (
	keptDays    = 90
	liveDays    = 2 // writers still add to yesterday after midnight
	readTimeout = 30 * time.Second

	// A snapshot serves for this many times as long as it took to judge, so that
	// an open page cannot keep a core busy, and for at least minFresh.
	freshFactor = 10
	minFresh    = 2 * time.Second

	// A full read scans the database. After one, only the live days of known
	// engines are read for this many times as long as it took, up to maxRest.
	restFactor = 50
	maxRest    = 5 * time.Minute
)

type reader interface {
	Read(context.Context, stats.Query) (stats.Result, error)
	Location() *time.Location
}

// A cache shares snapshots, and failures, between visitors.
type cache struct {
	reader reader

	mu       sync.Mutex // held while reading
	latest   *snapshot
	err      error
	expires  time.Time
	history  stats.Result // from the last full read
	restEnds time.Time
}

func (c *cache) get(ctx context.Context) (*snapshot, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if now.Before(c.expires) {
		return c.latest, c.err
	}
	// Other visitors may be waiting, so the read outlives this one.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
	defer cancel()
	result, err := c.read(ctx, now)

	start := time.Now()
	if c.latest, c.err = nil, err; err == nil {
		c.latest = newSnapshot(result, now.In(c.reader.Location()))
	} else {
		c.restEnds = time.Time{} // the server may come back with other data
	}
	c.expires = time.Now().Add(max(minFresh, freshFactor*time.Since(start)))
	return c.latest, c.err
}

func (c *cache) read(ctx context.Context, now time.Time) (stats.Result, error) {
	if !now.Before(c.restEnds) {
		result, err := c.reader.Read(ctx, stats.Query{Last: now, Days: keptDays, HourDays: quality.HourDays})
		c.history, c.restEnds = result, time.Now().Add(min(restFactor*time.Since(now), maxRest))
		return result, err
	}
	if len(c.history.Days) == 0 {
		return c.history, nil
	}
	var engines []string
	for _, d := range c.history.Days {
		engines = append(engines, d.Engine)
	}
	live, err := c.reader.Read(ctx, stats.Query{Engines: slices.Compact(engines), Last: now, Days: liveDays, HourDays: liveDays})
	from := dayStart(now.In(c.reader.Location()), liveDays)
	settled := slices.DeleteFunc(slices.Clone(c.history.Days), func(d stats.Day) bool { return !d.Start.Before(from) })
	return stats.Result{Days: append(settled, live.Days...), Problems: c.history.Problems}, err
}
