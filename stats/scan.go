package stats

import (
	"context"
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

// A scanner finds the engines' days that have a hash or a detail.
type scanner struct {
	layout                   store.Layout
	hashPrefix, detailPrefix string
	plans                    []plan
	fetch                    func(address)

	mu      sync.Mutex
	dates   map[string]scannedDate // by a key's ending, such as ":2026-06-10"; parsing is slow
	engines map[string]*scannedEngine
	foreign []Problem // the other keys that have the hashes' prefix
}

type scannedDate struct {
	start time.Time
	plan  int // an index into plans, or -1
}

type scannedEngine struct {
	Span
	fetched []bool // by plan; a day has two keys, and SCAN may repeat either
}

// scan walks every node's keys. It calls fetch once for each day that it finds
// and that has a plan, one call at a time.
func (s *scanner) scan(ctx context.Context, src source, plans []plan, fetch func(address)) error {
	s.layout, s.plans, s.fetch = src.layout, plans, fetch
	s.dates, s.engines = map[string]scannedDate{}, map[string]*scannedEngine{}

	// A detail's key is its hash's key, in braces after a prefix of its own.
	s.hashPrefix = s.layout.KeyPrefix()
	detail := s.layout.Keys("", time.Time{}).Detail
	s.detailPrefix = detail[:strings.IndexByte(detail, '{')+1]
	pattern := globEscaper.Replace(strings.TrimSuffix(s.hashPrefix, ":")) + "[:_]*"

	g, ctx := errgroup.WithContext(ctx)
	for _, node := range src.nodes {
		g.Go(func() error {
			for cursor := uint64(0); ; {
				page, err := node.Do(ctx, node.B().Scan().Cursor(cursor).Match(pattern).Count(scanCount).Build()).AsScanEntry()
				s.visit(page.Elements)
				if cursor = page.Cursor; err != nil || cursor == 0 {
					return err
				}
			}
		})
	}
	return g.Wait()
}

func (s *scanner) visit(keys []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		if tag, isDetail := strings.CutPrefix(key, s.detailPrefix); isDetail {
			key = strings.TrimSuffix(tag, "}")
		}
		if !strings.HasPrefix(key, s.hashPrefix) {
			continue
		}
		if name, date, err := s.parse(key); err != nil {
			s.foreign = append(s.foreign, Problem{Key: key, Reason: err.Error()})
		} else {
			s.add(name, date)
		}
	}
}

// parse is store.Layout.ParseKey, for a key that has the hashes' prefix.
func (s *scanner) parse(key string) (engine string, date scannedDate, err error) {
	end := strings.LastIndexByte(key, ':')
	if date, known := s.dates[key[end:]]; known && end > len(s.hashPrefix) {
		return key[len(s.hashPrefix):end], date, nil
	}
	if engine, date.start, err = s.layout.ParseKey(key); err == nil {
		date.plan = slices.IndexFunc(s.plans, func(p plan) bool { return p.start.Equal(date.start) })
		s.dates[key[end:]] = date
	}
	return engine, date, err
}

func (s *scanner) add(name string, date scannedDate) {
	e := s.engines[name]
	if e == nil {
		e = &scannedEngine{Span{name, date.start, date.start}, make([]bool, len(s.plans))}
		s.engines[name] = e
	}
	if date.start.Before(e.First) {
		e.First = date.start
	}
	if date.start.After(e.Last) {
		e.Last = date.start
	}
	if date.plan >= 0 && !e.fetched[date.plan] {
		e.fetched[date.plan] = true
		s.fetch(address{engine: e.Engine, plan: &s.plans[date.plan], exists: true})
	}
}

// spans returns the engines that were found, in order of name.
func (s *scanner) spans() (spans []Span) {
	for _, e := range s.engines {
		spans = append(spans, e.Span)
	}
	slices.SortFunc(spans, func(a, b Span) int { return strings.Compare(a.Engine, b.Engine) })
	return spans
}
