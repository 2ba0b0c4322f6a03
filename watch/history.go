package watch

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

const (
	// overlap is how far an update reads back before the previous one. It covers a
	// writer's usual delay.
	overlap = time.Minute

	// Past days change only when a writer delivers very late or an operator edits
	// them. These are the longest that such a change goes unseen, with calls and without.
	reloadBusy, reloadIdle = time.Hour, 12 * time.Hour
)

// A history is a copy of the stats that package quality needs. It is kept current
// by two kinds of read: every engine's latest minutes, and the whole history of an
// engine whose totals those minutes do not explain.
type history struct {
	reader   reader
	named    []string      // from WithEngines
	scanRest time.Duration // the pause after a scan, as a multiple of the scan's duration

	engines  map[string]*engineHistory
	problems []stats.Problem // those of no engine

	loaded  time.Time // when everything was read; zero if the next update must do so
	updated time.Time
	changed time.Time // when an update last found new counts

	nextScan time.Time
	scanTook time.Duration
}

func (h *history) names() []string { return slices.Sorted(maps.Keys(h.engines)) }

// forget makes the next update read everything.
func (h *history) forget() { h.loaded = time.Time{} }

// update brings the copy up to now.
func (h *history) update(ctx context.Context, now time.Time) error {
	now = now.Round(0) // the stats go by the wall clock, even if it is set back
	defer func() { h.updated = now }()

	age := now.Sub(h.loaded)
	if age >= reloadIdle || age >= reloadBusy && h.changed.After(h.loaded) || now.Before(h.updated) || now.Location() != h.updated.Location() {
		h.engines, h.loaded = map[string]*engineHistory{}, now
		return h.load(ctx, h.named, now)
	}
	unexplained, err := h.readLatest(ctx, now)
	if err != nil || len(unexplained) == 0 {
		return err
	}
	h.changed = now
	return h.load(ctx, unexplained, now)
}

// load replaces the whole history of the named engines, or of all that a scan finds.
func (h *history) load(ctx context.Context, names []string, now time.Time) error {
	engines, _, err := h.read(ctx, stats.Query{Engines: names, Last: now, Days: quality.HistoryDays, HourDays: quality.HourDays})
	for _, name := range names {
		delete(h.engines, name)
	}
	maps.Copy(h.engines, engines)
	for _, name := range h.named {
		if h.engines[name] == nil {
			h.engines[name] = new(engineHistory)
		}
	}
	return err
}

// readLatest adds today's totals and latest minutes to the copy. It returns the
// engines that must be loaded whole: those that are new or gone, or had a late write.
func (h *history) readLatest(ctx context.Context, now time.Time) (unexplained []string, err error) {
	layout := store.Layout{Location: now.Location()}
	q := stats.Query{Last: now, Days: 1, HourDays: 2, Since: h.updated.Add(-overlap)}
	if q.Since.Before(layout.Day(now)) {
		q.Days = 2
	}
	scans := len(h.named) == 0 && !now.Before(h.nextScan)
	if !scans {
		if q.Engines = h.names(); len(q.Engines) == 0 {
			return nil, nil
		}
	}
	latest, spans, err := h.read(ctx, q)
	if err != nil {
		return nil, err
	}

	oldest := layout.Day(now).AddDate(0, 0, 1-quality.HistoryDays)
	found := map[string]bool{}
	for _, span := range spans {
		found[span.Engine] = true
		if h.engines[span.Engine] == nil && !span.Last.Before(oldest) && !span.First.After(now) {
			unexplained = append(unexplained, span.Engine)
		}
	}
	for name, e := range h.engines {
		grew, ok := e.extend(latest[name], layout.Day(q.Since), q.Since, now)
		if !ok || scans && !found[name] {
			unexplained = append(unexplained, name)
		} else if grew {
			h.changed = now
		}
	}
	return unexplained, nil
}

// read runs q, and groups its days and problems by engine.
func (h *history) read(ctx context.Context, q stats.Query) (map[string]*engineHistory, []stats.Span, error) {
	began := time.Now()
	result, err := h.reader.Read(ctx, q)
	if err != nil {
		return nil, nil, err
	}
	scanned := len(q.Engines) == 0
	if scanned {
		// One slow scan may only have met a stall, so the quicker of the last two counts.
		took := time.Since(began)
		h.nextScan, h.scanTook = q.Last.Add(h.scanRest*min(took, h.scanTook)), took
	}
	if scanned || len(h.named) > 0 { // only a scan finds foreign keys
		h.problems = slices.DeleteFunc(slices.Clone(result.Problems), func(p stats.Problem) bool { return p.Engine != "" })
	}

	engines := map[string]*engineHistory{}
	of := func(name string) *engineHistory {
		if engines[name] == nil {
			engines[name] = new(engineHistory)
		}
		return engines[name]
	}
	for _, day := range result.Days {
		e := of(day.Engine)
		e.days = append(e.days, day)
	}
	for _, p := range result.Problems {
		if p.Engine != "" {
			of(p.Engine).addProblem(p)
		}
	}
	return engines, result.Engines, nil
}

// result returns the copy in the order of a [stats.Result].
func (h *history) result() (days []stats.Day, problems []stats.Problem) {
	days, problems = make([]stats.Day, 0, len(h.engines)*quality.HistoryDays), slices.Clone(h.problems)
	for _, name := range h.names() {
		days, problems = append(days, h.engines[name].days...), append(problems, h.engines[name].problems...)
	}
	slices.SortFunc(problems, func(a, b stats.Problem) int { return strings.Compare(a.Key, b.Key) })
	return days, problems
}
