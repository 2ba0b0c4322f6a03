package watch

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

const (
	// A scan walks every key in the database, so the next one waits restFactor
	// times as long as it took. That trades how soon a new engine shows against the
	// server's time, of which a Watcher so takes at most a twenty-fifth.
	restFactor = 25

	// scanPatience is how long a refresh waits for a scan. That of a small database
	// ends in time. A longer one serves a later refresh, and delays no verdict.
	scanPatience = 50 * time.Millisecond
)

// A discovery scans for engines now and then.
type discovery struct {
	reader  reader
	running *sync.WaitGroup

	pending chan scan // nil while no scan runs
	took    time.Duration
	next    time.Time
}

type scan struct {
	result stats.Result
	err    error
	took   time.Duration
	ended  time.Time
}

// before is called before a refresh. It returns the result of a scan that has
// ended since the last one, or that is quick enough to run now.
func (d *discovery) before(ctx context.Context) (result stats.Result, ok bool) {
	if d.took < scanPatience {
		d.startIfDue(ctx)
	}
	if d.pending == nil {
		return result, false
	}
	select {
	case s := <-d.pending:
		// One slow scan may only have met a stall, so the quicker of two counts.
		rest := restFactor * min(cmp.Or(d.took, s.took), s.took)
		d.pending, d.next, d.took = nil, s.ended.Add(rest), s.took
		return s.result, s.err == nil // the refresh reports a Valkey that cannot be read
	case <-time.After(scanPatience):
		return result, false
	}
}

// after is called after a refresh, when a slow scan competes with none.
func (d *discovery) after(ctx context.Context) {
	if d.took >= scanPatience {
		d.startIfDue(ctx)
	}
}

func (d *discovery) startIfDue(ctx context.Context) {
	if d.pending != nil || time.Now().Before(d.next) {
		return
	}
	pending := make(chan scan, 1)
	d.pending = pending
	d.running.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		began := time.Now()
		result, err := d.reader.Read(ctx, stats.Query{})
		pending <- scan{result, err, time.Since(began), time.Now()}
	})
}
