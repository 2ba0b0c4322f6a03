package record

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// A Finder finds the sources of a reader's meter provider, which the SDK never names
// to the reader. That takes two steps:
//
//  1. The SDK consults the reader whenever its provider creates an instrument. The
//     reader calls Nominate, which notes the sources that are creating instruments.
//  2. Such a candidate may belong to another provider that is being set up at the
//     same time. So Find runs one collection, which reaches only the callbacks of
//     this provider's sources.
//
// It is safe for concurrent use.
type Finder struct {
	mu                sync.Mutex
	candidates, found map[*Source]bool
	dismissed         bool // some candidate was another provider's, or a view hides it
}

// NewFinder returns a Finder that has found nothing.
func NewFinder() *Finder { return &Finder{candidates: map[*Source]bool{}, found: map[*Source]bool{}} }

// Nominate reports whether the instrument that the SDK is creating may be a source's.
func (f *Finder) Nominate() (possible bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range living {
		if s.creating.Load() || s.awaitsGlobalProvider() {
			s.nominated.Store(true)
			f.candidates[s], possible = true, true
		}
	}
	return possible
}

// sought returns the candidates whose instruments all exist.
func (f *Finder) sought() []*Source {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(f.candidates)), func(s *Source) bool {
		return f.found[s] || s.creating.Load() || s.awaitsGlobalProvider()
	})
}

// ErrStuck says that a collection has not ended in time.
var ErrStuck = errors.New("otelsearch: collecting metrics took too long; an observable callback may be stuck")

// Find runs collect in the background, if there is a candidate to check, and waits at most
// for patience. It returns as soon as every candidate is found. Our callbacks come first,
// so that is usually before other libraries' have run.
func (f *Finder) Find(ctx context.Context, patience time.Duration, collect func(context.Context) error) error {
	sought := f.sought()
	if len(sought) == 0 {
		return nil
	}
	done := make(chan error, 2) // from allFound, and from collect
	allFound := sync.OnceFunc(func() { done <- nil })
	ctx = context.WithValue(ctx, foundKey{}, func(s *Source) {
		f.mu.Lock()
		f.found[s] = true
		f.mu.Unlock()
		if len(f.sought()) == 0 {
			allFound()
		}
	})
	go func() {
		err := collect(ctx)
		if err == nil {
			f.dismiss(sought)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-time.After(patience):
		return ErrStuck
	}
}

// dismiss drops the candidates for which a whole collection has looked.
func (f *Finder) dismiss(sought []*Source) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range sought {
		delete(f.candidates, s)
		f.dismissed = f.dismissed || !f.found[s]
	}
}

type foundKey struct{}

// announce runs in each of a source's callbacks, and reports whether the collection is Find's.
func (s *Source) announce(ctx context.Context) bool {
	s.collected.Store(true)
	found, finding := ctx.Value(foundKey{}).(func(*Source))
	if finding {
		found(s)
	}
	return finding
}

// Found returns the provider's sources: usually one, from the first Wrap on.
func (f *Finder) Found() []*Source {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.found))
}

// Stray reports a likely mistake in the setup: the provider has no source, while another
// source has counted calls that no reader has collected. A no-op provider is no mistake,
// nor is one whose reader may yet collect, unless a view may be hiding the source.
func (f *Finder) Stray(ctx context.Context) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.found) == 0 && find(func(s *Source) bool {
		if _, off := s.meter.(noop.Meter); off || s.collected.Load() {
			return false
		}
		return slices.ContainsFunc(s.list(), func(r *Record) bool {
			hasReader := s.nominated.Load() && !s.awaitsGlobalProvider() || r.duration.Enabled(ctx)
			return r.snapshot().counts != schema.Row{} && (f.dismissed || !hasReader)
		})
	}) != nil
}
