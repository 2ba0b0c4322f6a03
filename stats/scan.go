package stats

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/otelsearch/otelsearch/internal/store"
)

// scanCount keeps each SCAN to a few milliseconds of the server's time, and a
// million keys to a hundred round trips.
const scanCount = 10_000

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// A listing is what a scan found.
type listing struct {
	days    map[string]map[time.Time]bool // by engine, the starts of those that have a hash or a detail
	foreign []Problem                     // the other keys that have the hashes' prefix
}

// scan walks every node's keys.
func (s source) scan(ctx context.Context) (listing, error) {
	pattern := globEscaper.Replace(strings.TrimSuffix(s.layout.KeyPrefix(), ":")) + "[:_]*"
	found := listing{days: map[string]map[time.Time]bool{}}
	var mu sync.Mutex
	g, ctx := errgroup.WithContext(ctx)
	for _, node := range s.nodes {
		g.Go(func() error {
			for cursor := uint64(0); ; {
				page, err := node.Do(ctx, node.B().Scan().Cursor(cursor).Match(pattern).Count(scanCount).Build()).AsScanEntry()
				mu.Lock()
				found.add(s.layout, page.Elements)
				mu.Unlock()
				if cursor = page.Cursor; err != nil || cursor == 0 {
					return err
				}
			}
		})
	}
	err := g.Wait()
	return found, err
}

func (l *listing) add(layout store.Layout, keys []string) {
	// A detail's key is its hash's key, in braces after a prefix of its own.
	hashPrefix, detail := layout.KeyPrefix(), layout.Keys("", time.Time{}).Detail
	detailPrefix := detail[:strings.IndexByte(detail, '{')+1]
	for _, key := range keys {
		if tag, isDetail := strings.CutPrefix(key, detailPrefix); isDetail {
			key = strings.TrimSuffix(tag, "}")
		}
		if !strings.HasPrefix(key, hashPrefix) {
			continue
		}
		switch engine, start, err := layout.ParseKey(key); {
		case err != nil:
			l.foreign = append(l.foreign, Problem{Key: key, Reason: err.Error()})
		case l.days[engine] == nil:
			l.days[engine] = map[time.Time]bool{start: true}
		default:
			l.days[engine][start] = true
		}
	}
}

// spans returns the engines that were found, in order of name.
func (l listing) spans() (spans []Span) {
	for _, engine := range slices.Sorted(maps.Keys(l.days)) {
		days := slices.Collect(maps.Keys(l.days[engine]))
		spans = append(spans, Span{engine, slices.MinFunc(days, time.Time.Compare), slices.MaxFunc(days, time.Time.Compare)})
	}
	return spans
}
