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

// A listing is what a scan found. It grows with the engines and the planned days,
// and not with the other days that are stored.
type listing struct {
	plans   []plan
	engines map[string]*listedEngine
	foreign []Problem            // the other keys that have the hashes' prefix
	dates   map[string]time.Time // by a key's ending, such as ":2026-06-10", since parsing is slow
}

type listedEngine struct {
	Span
	planned []int // the indexes of the plans whose day has a hash or a detail, with repeats
}

// scan walks every node's keys. It returns the engines in order of name, and the
// addresses of their days that have a plan. It adds foreign keys to s.problems.
func (s *source) scan(ctx context.Context, plans []plan) (spans []Span, addresses []address, err error) {
	nodes, err := s.primaries(ctx)
	if err != nil {
		return nil, nil, err
	}
	pattern := globEscaper.Replace(s.layout.BarePrefix()) + "[:_]*"
	found := listing{plans: plans, engines: map[string]*listedEngine{}, dates: map[string]time.Time{}}
	var mu sync.Mutex
	g, ctx := errgroup.WithContext(ctx)
	for _, node := range nodes {
		g.Go(func() error {
			for cursor := uint64(0); ; {
				page, err := node.Do(ctx, node.B().Scan().Cursor(cursor).Match(pattern).Count(scanCount).Build()).AsScanEntry()
				mu.Lock()
				found.addKeys(s.layout, page.Elements)
				mu.Unlock()
				if cursor = page.Cursor; err != nil || cursor == 0 {
					return err
				}
			}
		})
	}
	if err := g.Wait(); err != nil {
		return nil, nil, readError(err)
	}
	for _, name := range slices.Sorted(maps.Keys(found.engines)) {
		e := found.engines[name]
		spans = append(spans, e.Span)
		slices.Sort(e.planned)
		for _, i := range slices.Compact(e.planned) {
			addresses = append(addresses, address{engine: name, plan: &plans[i], exists: true})
		}
	}
	s.problems = append(s.problems, found.foreign...)
	return spans, addresses, nil
}

func (l *listing) addKeys(layout store.Layout, keys []string) {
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
		end := strings.LastIndexByte(key, ':')
		if start, known := l.dates[key[end:]]; known && end > len(hashPrefix) {
			l.addDay(key[len(hashPrefix):end], start)
		} else if engine, start, err := layout.ParseKey(key); err == nil {
			l.dates[key[end:]] = start
			l.addDay(engine, start)
		} else {
			l.foreign = append(l.foreign, Problem{Key: key, Reason: err.Error()})
		}
	}
}

func (l *listing) addDay(engine string, start time.Time) {
	e := l.engines[engine]
	switch {
	case e == nil:
		e = &listedEngine{Span: Span{engine, start, start}}
		l.engines[engine] = e
	case start.Before(e.First):
		e.First = start
	case start.After(e.Last):
		e.Last = start
	}
	if i, ok := slices.BinarySearchFunc(l.plans, start, func(p plan, t time.Time) int { return p.start.Compare(t) }); ok {
		e.planned = append(e.planned, i)
	}
}
