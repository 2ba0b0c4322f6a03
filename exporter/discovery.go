package exporter

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch/internal/record"
)

var errStray = errors.New("otelsearch: searches are being counted, but none reaches this exporter; " +
	"pass its provider to otel.SetMeterProvider or otelsearch.WithMeterProvider, and check that no view drops search.engine.calls")

// expecting counts the readers that may have a source they have not looked for
// yet. While there are any, a source that nobody reads is no sign of a mistake.
var expecting atomic.Int32

// sources are those of a reader's provider: usually one, from the first Wrap on.
// It takes one SDK collection to find each, and none afterwards.
type sources struct {
	found chan struct{} // closed once there is one

	mu        sync.Mutex
	producers []*producer
	// How many instruments were created that may be a source's, and how many of
	// them before the last search.
	created, searched int

	stray sync.Once
}

// discover looks for the provider's source if one may have been created, and
// otherwise for signs that searches are counted in the wrong provider.
func (r *reader) discover(ctx context.Context, patience time.Duration) error {
	created, due := r.sources.due()
	if !due {
		r.sources.checkStray(ctx)
		return nil
	}
	done := make(chan error, 1)
	go func() { done <- r.search(ctx, created) }()

	// Our callbacks come first, so there is no need to wait for the others.
	found := r.sources.found
	if r.sources.any() {
		found = nil
	}
	select {
	case <-found:
		r.sources.settle(created)
		return nil
	case err := <-done:
		r.sources.checkStray(ctx)
		return err
	case <-time.After(patience):
		return errStuck
	}
}

func (r *reader) search(ctx context.Context, created int) error {
	complete := !record.MayBeCreating() // or the callbacks may not be in place yet

	// A collection takes the deltas with it, so they have to be passed on.
	forward := r.exporter.forward != nil && r.exporter.forward.takesDeltas()
	if err := r.collect(record.Discover(ctx, r.sources.add), collectTimeout, forward); err != nil {
		return err
	}
	if forward {
		r.exporter.forward.sendSoon()
	}
	if complete || r.sources.any() {
		r.sources.settle(created)
	}
	return nil
}

// expect is told of each instrument that may be a source's.
func (s *sources) expect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.created == s.searched {
		expecting.Add(1)
	}
	s.created++
}

func (s *sources) due() (created int, due bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.created, s.searched < s.created
}

// settle notes that a search has covered that many instruments.
func (s *sources) settle(created int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.searched < s.created && created >= s.created {
		expecting.Add(-1)
	}
	s.searched = max(s.searched, min(created, s.created))
}

func (s *sources) any() bool {
	select {
	case <-s.found:
		return true
	default:
		return false
	}
}

func (s *sources) add(source *record.Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.producers) == 0 {
		close(s.found)
	}
	if !slices.ContainsFunc(s.producers, func(p *producer) bool { return p.source == source }) {
		s.producers = append(s.producers, &producer{source: source})
	}
}

// checkStray reports searches that were probably meant for this reader.
func (s *sources) checkStray(ctx context.Context) {
	s.mu.Lock()
	searchedInVain, others := s.searched > 0, expecting.Load()
	if s.searched < s.created {
		others--
	}
	s.mu.Unlock()
	if !s.any() && others == 0 && record.Unread(ctx, searchedInVain) {
		s.stray.Do(func() { otel.Handle(errStray) })
	}
}

// produce passes on what has changed. It holds the lock meanwhile, so that when
// it returns, so has any call that took some of the changes.
func (s *sources) produce(store func(metricdata.ScopeMetrics)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.producers {
		for batch := range p.produce() {
			store(batch)
		}
	}
}
