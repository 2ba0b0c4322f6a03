package watch

import (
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

// poll starts a scan if one is due, and returns the result of one that has ended.
func (d *discovery) poll(ctx context.Context) (result stats.Result, ok bool) {
	if d.pending == nil {
		if time.Now().Before(d.next) {
			return result, false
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
	select {
	case s := <-d.pending:
		// One slow scan may only have met a stall, so the quicker of two counts.
		d.pending, d.next, d.took = nil, s.ended.Add(restFactor*min(d.took, s.took)), s.took
		return s.result, s.err == nil // the refresh reports a Valkey that cannot be read
	case <-time.After(scanPatience):
		return result, false
	}
}
