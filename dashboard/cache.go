package dashboard

import (
	"context"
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

	// A read that scans the database is not repeated for this many times as long
	// as it took, up to maxRest.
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

	mu      sync.Mutex // held while reading
	latest  *snapshot  // nil after a failure
	err     error
	expires time.Time

	fullRead, liveScan pace
}

// A pace spaces out the runs of a read according to its cost.
type pace struct {
	took time.Duration
	next time.Time
}

// ran goes by the quicker of the last two runs, since one slow run may only
// have had to connect, or have met a stall.
func (p *pace) ran(start time.Time) {
	took := time.Since(start)
	p.took, p.next = took, time.Now().Add(min(restFactor*min(took, p.took), maxRest))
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
	}
	c.expires = time.Now().Add(max(minFresh, freshFactor*time.Since(start)))
	return c.latest, c.err
}

// read does the most thorough read that is due: every day, or the live days of
// every engine, or the live days of the known engines, which needs no scan.
func (c *cache) read(ctx context.Context, now time.Time) (stats.Result, error) {
	// After a failure, the server may come back with other data.
	if c.latest == nil || !now.Before(c.fullRead.next) {
		defer c.fullRead.ran(now)
		return c.reader.Read(ctx, stats.Query{Last: now, Days: keptDays, HourDays: quality.HourDays})
	}
	q := stats.Query{Last: now, Days: liveDays, HourDays: liveDays}
	if now.Before(c.liveScan.next) {
		for _, r := range c.latest.reports {
			q.Engines = append(q.Engines, r.Engine)
		}
		if len(q.Engines) == 0 {
			return c.latest.Result, nil
		}
	} else {
		defer c.liveScan.ran(now)
	}
	live, err := c.reader.Read(ctx, q)
	from := dayStart(now.In(c.reader.Location()), liveDays)
	settled := c.latest.daysWhere(func(d *stats.Day) bool { return d.Start.Before(from) })
	return stats.Result{Days: append(settled, live.Days...), Problems: c.latest.Problems}, err
}
