package dashboard

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// A slowReader holds three days of one engine, and takes a second to scan.
type slowReader struct {
	queries      int64 // on each day
	err          error
	scans, reads int
}

func (r *slowReader) Location() *time.Location { return time.UTC }

func (r *slowReader) Read(ctx context.Context, q stats.Query) (result stats.Result, _ error) {
	if r.reads++; len(q.Engines) == 0 {
		r.scans++
		time.Sleep(time.Second)
	}
	for n := min(q.Days, 3); n > 0; n-- {
		result.Days = append(result.Days, stats.Day{Engine: "web", Start: dayStart(q.Last.UTC(), n), Totals: stats.Totals{Queries: r.queries}})
	}
	return result, errors.Join(r.err, ctx.Err())
}

func TestTodayStaysFreshBetweenRareScans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := new(slowReader)
		c := cache{reader: r}
		for range 30 {
			r.queries++
			s, err := c.get(t.Context())
			if err != nil || len(s.Days) != 3 || s.Days[1].Queries != r.queries || s.Days[2].Queries != r.queries {
				t.Fatalf("with %d queries, got %+v, %v", r.queries, s, err)
			}
			time.Sleep(3 * time.Second)
		}
		if r.scans != 2 {
			t.Errorf("%d scans in a minute and a half, want 2", r.scans)
		}
	})
}

func TestVisitorsShareAReadEvenIfTheFirstLeaves(t *testing.T) {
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
