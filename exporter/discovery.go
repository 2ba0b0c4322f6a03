package exporter

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch/internal/record"
)

var errStray = errors.New("otelsearch: searches are being counted, but none reaches this exporter; " +
	"pass its provider to otel.SetMeterProvider or otelsearch.WithMeterProvider, and check that no view drops search.engine.calls")

// sources are those of a reader's provider: usually one, from the first Wrap on.
//
// The SDK does not tell a reader which provider it serves, only that an instrument
// is being created there. Whichever source is creating instruments at that moment
// becomes a candidate, and one collection shows whether it is the provider's.
type sources struct {
	mu        sync.Mutex
	producers map[*record.Source]*producer
	// Each candidate has a count of the instruments that made it one. If that grows
	// during a collection, the collection may have come too early to find it.
	candidates map[*record.Source]int
	inVain     bool // a collection has missed a candidate

	stray sync.Once
}

// discover finds out which candidates are the provider's, and waits at most for
// patience.
func (r *reader) discover(ctx context.Context, patience time.Duration) error {
	defer r.sources.checkStray(ctx)
	sought := r.sources.sought()
	if len(sought) == 0 {
		return nil
	}
	// Our callbacks come first, so there is no need to wait for other libraries'.
	waiting, allFound := context.WithCancel(context.Background())
	defer allFound()
	ctx = record.Discover(ctx, func(source *record.Source) {
		if r.sources.add(source) {
			allFound()
		}
	})

	done := make(chan error, 1)
	go func() {
		// A collection takes the deltas with it, so they have to be passed on.
		forward := r.exporter.forward != nil && r.exporter.forward.takesDeltas()
		err := r.collect(ctx, collectTimeout, forward)
		if err == nil {
			r.sources.dismiss(sought)
		}
		if err == nil && forward {
			r.exporter.forward.sendSoon()
		}
		done <- err
	}()
	select {
	case <-waiting.Done():
		return nil
	case err := <-done:
		return err
	case <-time.After(patience):
		return errStuck
	}
}

// nominate makes candidates of the sources that are creating instruments just now,
// and reports whether there are any.
func (s *sources) nominate() bool {
	creating := record.Creating()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, source := range creating {
		if source.Expect(); s.producers[source] == nil {
			s.candidates[source]++
		}
	}
	return len(creating) > 0
}

// sought returns the candidates that a collection could find now.
func (s *sources) sought() map[*record.Source]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	sought := maps.Clone(s.candidates)
	maps.DeleteFunc(sought, func(source *record.Source, _ int) bool { return source.AwaitsGlobalProvider() })
	return sought
}

// add takes a source that a collection has reached, and reports whether it was the
// last to be sought.
func (s *sources) add(source *record.Source) bool {
	s.mu.Lock()
	if s.producers[source] == nil {
		s.producers[source] = &producer{source: source}
	}
	delete(s.candidates, source)
	s.mu.Unlock()
	return len(s.sought()) == 0
}

// dismiss drops the candidates that a whole collection has not reached.
func (s *sources) dismiss(sought map[*record.Source]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for source, instruments := range sought {
		if s.candidates[source] == instruments {
			delete(s.candidates, source)
			s.inVain = true
		}
	}
}

// checkStray reports searches that were probably meant for this reader.
func (s *sources) checkStray(ctx context.Context) {
	s.mu.Lock()
	idle, inVain := len(s.producers) == 0, s.inVain
	s.mu.Unlock()
	if idle && record.Unread(ctx, inVain) {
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
