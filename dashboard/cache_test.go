package dashboard

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// A slowReader holds three days of each engine.
type slowReader struct {
	engines      []string
	queries      int64         // on each day
	scan, past   time.Duration // what it takes to scan, and to fetch older days
	err          error
	scans, reads int
}

func (r *slowReader) Location() *time.Location { return time.UTC }

func (r *slowReader) Read(ctx context.Context, q stats.Query) (result stats.Result, _ error) {
	if r.reads++; len(q.Engines) == 0 {
		r.scans++
		q.Engines = r.engines
		time.Sleep(r.scan)
	}
	if q.Days > liveDays {
		time.Sleep(r.past)
	}
	for _, engine := range q.Engines {
		for n := min(q.Days, 3); n > 0; n-- {
			result.Days = append(result.Days, stats.Day{Engine: engine, Start: dayStart(q.Last.UTC(), n), Totals: stats.Totals{Queries: r.queries}})
		}
	}
	return result, errors.Join(r.err, ctx.Err())
}

func TestTodayStaysFreshBetweenRareScans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &slowReader{engines: []string{"web"}, scan: time.Second}
		c := cache{reader: r}
		start := time.Now()
		for time.Since(start) < 30*time.Minute {
			r.queries++
			s, err := c.get(t.Context())
			if err != nil || len(s.Days) != 3 || s.Days[1].Queries != r.queries || s.Days[2].Queries != r.queries {
				t.Fatalf("with %d queries, got %+v, %v", r.queries, s, err)
			}
			time.Sleep(3 * time.Second)
		}
		if share := float64(r.scans) / time.Since(start).Seconds(); share < 0.03 || share > 0.05 {
			t.Errorf("scanning took %.3f of the time, want about 0.04", share)
		}
	})
}

func TestNewEngineAppearsAtOnceInASmallDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &slowReader{queries: 1, past: 6 * time.Second}
		c := cache{reader: r}
		for i := range 10 {
			if r.scan = time.Millisecond; i%4 == 0 {
				r.scan = 6 * time.Second // a stall
			}
			if s, err := c.get(t.Context()); err != nil || len(s.reports) != len(r.engines) {
				t.Fatalf("with the engines %q, got %+v, %v", r.engines, s, err)
			}
			r.engines = append(r.engines, strconv.Itoa(i))
			time.Sleep(minFresh)
		}
	})
}

func TestVisitorsShareAReadEvenIfTheFirstLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := new(slowReader)
		c := cache{reader: r}
		gone, leave := context.WithCancel(t.Context())
		leave()
		var visitors sync.WaitGroup
		for range 10 {
			visitors.Go(func() {
				if _, err := c.get(gone); err != nil {
					t.Error(err)
				}
			})
		}
		if visitors.Wait(); r.scans != 1 {
			t.Errorf("%d scans, want 1", r.scans)
		}
	})
}

func TestFailureIsSharedAndThenRetriedInFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &slowReader{err: errors.New("down")}
		c := cache{reader: r}
		for range 2 {
			if _, err := c.get(t.Context()); err == nil || r.reads != 1 {
				t.Fatalf("after %d reads, err = %v", r.reads, err)
			}
		}
		r.err = nil
		time.Sleep(minFresh)
		if _, err := c.get(t.Context()); err != nil || r.scans != 2 {
			t.Errorf("after %d scans, err = %v", r.scans, err)
		}
	})
}
