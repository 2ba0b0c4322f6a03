package stats

import (
	"context"
	"strings"
	"sync"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/errgroup"
)

// scanCount keeps each SCAN to a few milliseconds of the server's time, and a
// million keys to a hundred round trips.
const scanCount = 10_000

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// scan calls found once for each daily hash's key, one call at a time, and
// returns the other keys that have the prefix.
func (r *Reader) scan(ctx context.Context, nodes []valkey.Client, found func(address)) (foreign []Problem, err error) {
	var mu sync.Mutex
	seen := map[string]bool{} // SCAN may repeat a key
	visit := func(keys []string) {
		mu.Lock()
		defer mu.Unlock()
		for _, key := range keys {
			if seen[key] {
				continue
			}
			seen[key] = true
			if engine, start, err := r.layout.ParseKey(key); err != nil {
				foreign = append(foreign, Problem{key, err.Error()})
			} else {
				found(address{engine: engine, start: start, exists: true})
			}
		}
	}

	pattern := globEscaper.Replace(r.layout.KeyPrefix()) + "*"
	g, ctx := errgroup.WithContext(ctx)
	for _, node := range nodes {
		g.Go(func() error {
			for cursor := uint64(0); ; {
				page, err := node.Do(ctx, node.B().Scan().Cursor(cursor).Match(pattern).Count(scanCount).Build()).AsScanEntry()
				visit(page.Elements)
				if cursor = page.Cursor; err != nil || cursor == 0 {
					return err
				}
			}
		})
	}
	err = g.Wait()
	return foreign, err
}
