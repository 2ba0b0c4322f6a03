package watch

import (
	"context"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// A scan walks every key in the database, so the next one waits restFactor
// times as long as it took. That trades how soon a new engine shows against the
// server's time, of which a Watcher so takes at most a twenty-fifth.
const restFactor = 25

// discover scans for engines, apart from the refreshes so that a large database
// cannot delay a verdict.
func (w *Watcher) discover(ctx context.Context, scans chan<- stats.Result) {
	select {
	case <-w.ready: // the first read has scanned
	case <-ctx.Done():
		return
	}
	var took, tookBefore time.Duration
	for {
		// One slow scan may only have met a stall, so the quicker of two counts.
		select {
		case <-time.After(max(w.config.interval, restFactor*min(took, tookBefore))):
		case <-ctx.Done():
			return
		}
		began := time.Now()
		scanCtx, cancel := context.WithTimeout(ctx, readTimeout)
		scan, err := w.reader.Read(scanCtx, stats.Query{})
		cancel()
		if err != nil {
			continue // the refreshes report a Valkey that cannot be read
		}
		took, tookBefore = time.Since(began), took
		select {
		case scans <- scan:
		case <-ctx.Done():
			return
		}
	}
}
