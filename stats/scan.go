package stats

import (
	"context"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// scanCount keeps each SCAN to a few milliseconds of the server's time, and a
// million keys to a hundred round trips.
const scanCount = 10_000

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// scan calls found once for each engine's day that has a hash or a detail, one
// call at a time. It returns the other keys that have the hashes' prefix.
func (s source) scan(ctx context.Context, found func(engine string, day time.Time)) (foreign []Problem, err error) {
	// A detail's key is its hash's key, in braces after a prefix of its own.
	hashPrefix := s.layout.KeyPrefix()
	detailPrefix, _, _ := strings.Cut(s.layout.Keys("", time.Time{}).Detail, "{")
	detailPrefix += "{"

	var mu sync.Mutex
	seen := map[string]bool{} // hashes' keys; SCAN may repeat one
	visit := func(keys []string) {
		mu.Lock()
		defer mu.Unlock()
		for _, key := range keys {
			if tag, isDetail := strings.CutPrefix(key, detailPrefix); isDetail {
				key = strings.TrimSuffix(tag, "}")
			}
			if !strings.HasPrefix(key, hashPrefix) || seen[key] {
				continue
			}
			seen[key] = true
			if engine, day, err := s.layout.ParseKey(key); err != nil {
				foreign = append(foreign, Problem{key, err.Error()})
			} else {
				found(engine, day)
			}
		}
	}

	pattern := globEscaper.Replace(strings.TrimSuffix(hashPrefix, ":")) + "[:_]*"
	g, ctx := errgroup.WithContext(ctx)
	for _, node := range s.nodes {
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
