package exporter

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/otelsearch/otelsearch/internal/record"
)

var errStray = errors.New("otelsearch: searches are being counted, but none reaches this exporter; " +
	"pass its provider to otel.SetMeterProvider or otelsearch.WithMeterProvider, and check that no view drops search.engine.calls")

// sources are the record.Sources of a reader's provider: usually one, from the
// first Wrap on. internal/record/discovery.go explains how they are found.
type sources struct {
	mu    sync.Mutex
	found map[*record.Source]*record.Cursor
	// Each candidate has a count of its nominations. If the count grows during a
	// collection, the collection may have come too early to reach the candidate.
	candidates map[*record.Source]int
	dismissed  bool // some candidate was not the provider's, or a view hides it

	stray sync.Once
}

// discover runs a collection to learn which candidates are the provider's, and
// waits for it at most for patience.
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
		// A collection resets delta instruments, so their values must be forwarded.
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
	candidates := record.Candidates()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, source := range candidates {
		if source.Expect(); s.found[source] == nil {
			s.candidates[source]++
		}
	}
	return len(candidates) > 0
}

// sought returns the candidates that a collection could find now.
func (s *sources) sought() map[*record.Source]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	sought := maps.Clone(s.candidates)
	maps.DeleteFunc(sought, func(source *record.Source, _ int) bool { return source.AwaitsGlobalProvider() })
	return sought
}

// add notes a source that a collection has reached, and reports whether no
// candidate is left.
func (s *sources) add(source *record.Source) bool {
	s.mu.Lock()
	if s.found[source] == nil {
		s.found[source] = new(record.Cursor)
	}
	delete(s.candidates, source)
	s.mu.Unlock()
	return len(s.sought()) == 0
}

// dismiss drops the candidates that a whole collection has not reached.
func (s *sources) dismiss(sought map[*record.Source]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for source, nominations := range sought {
		if s.candidates[source] == nominations {
			delete(s.candidates, source)
			s.dismissed = true
		}
	}
}

// checkStray reports searches that were probably meant for this reader.
func (s *sources) checkStray(ctx context.Context) {
	s.mu.Lock()
	idle, dismissed := len(s.found) == 0, s.dismissed
	s.mu.Unlock()
	if idle && record.Unread(ctx, dismissed) {
		s.stray.Do(func() { otel.Handle(errStray) })
	}
}

// storeChanges stores the engines that have changed since the last time. It holds
// the lock meanwhile, so that a flush cannot overtake a periodic reading that has
// already moved the cursor.
func (s *sources) storeChanges(e *Exporter, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for source, cursor := range s.found {
		for name, totals := range source.Changed(cursor) {
			e.store(new(mapper), source.WriterID(), metricsOf(name, totals), at)
		}
	}
}
