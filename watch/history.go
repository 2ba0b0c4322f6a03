package watch

import (
	"context"
	"maps"
	"slices"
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

	days     map[string][]stats.Day   // by engine; snapshots share them, so they are replaced and never changed
	problems map[string]stats.Problem // by key

	loaded  time.Time // when everything was read; zero if the next update must do so
	updated time.Time
	changed time.Time // when an update last found new counts

	nextScan time.Time
	scanTook time.Duration
}

// engines returns the names of the engines that are watched, in order.
func (h *history) engines() []string {
	if len(h.named) > 0 {
		return h.named
	}
	return slices.Sorted(maps.Keys(h.days))
}

// update brings the copy up to now.
func (h *history) update(ctx context.Context, now time.Time) error {
	now = now.Round(0) // the stats go by the wall clock, even if it is set back
	defer func() { h.updated = now }()

	age := now.Sub(h.loaded)
	if age >= reloadIdle || age >= reloadBusy && h.changed.After(h.loaded) || now.Before(h.updated) || now.Location() != h.updated.Location() {
		h.days, h.problems, h.loaded = map[string][]stats.Day{}, map[string]stats.Problem{}, now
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
	for _, name := range names {
		delete(h.days, name)
	}
	maps.DeleteFunc(h.problems, func(_ string, p stats.Problem) bool { return slices.Contains(names, p.Engine) })
	days, _, err := h.read(ctx, stats.Query{Engines: names, Last: now, Days: quality.HistoryDays, HourDays: quality.HourDays})
	maps.Copy(h.days, days)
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
	known, scans := h.engines(), len(h.named) == 0 && !now.Before(h.nextScan)
	if !scans {
		if q.Engines = known; len(known) == 0 {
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
		if _, isKnown := h.days[span.Engine]; !isKnown && !span.Last.Before(oldest) && !span.First.After(now) {
			unexplained = append(unexplained, span.Engine)
		}
	}
	for _, name := range known {
		if scans && !found[name] || !h.extend(name, latest[name], q.Since, now) {
			unexplained = append(unexplained, name)
		}
	}
	return unexplained, nil
}

// read runs q, keeps its problems, and returns its days by engine.
func (h *history) read(ctx context.Context, q stats.Query) (map[string][]stats.Day, []stats.Span, error) {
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
	if scanned || len(h.named) > 0 { // this read has every problem that is no engine's
		maps.DeleteFunc(h.problems, func(_ string, p stats.Problem) bool { return p.Engine == "" })
	}
	days := map[string][]stats.Day{}
	for _, p := range result.Problems {
		if h.problems[p.Key] = p; p.Engine != "" {
			days[p.Engine] = nil // an engine with only broken keys is known too
		}
	}
	for _, day := range result.Days {
		days[day.Engine] = append(days[day.Engine], day)
	}
	return days, result.Engines, nil
}

// extend replaces an engine's last days with latest, which lack the hours and
// minutes that had ended at since. It reports false if those may have changed.
func (h *history) extend(name string, latest []stats.Day, since, now time.Time) bool {
	first := store.Layout{Location: now.Location()}.Day(since)
	kept, _ := slices.BinarySearchFunc(h.days[name], first, func(d stats.Day, t time.Time) int { return d.Start.Compare(t) })
	old := h.days[name][kept:]

	// Totals only grow, and the days must have grown by just as much as their latest minutes.
	totalsBefore, countsBefore, settledBefore := sum(old, since)
	totals, counts, settled := sum(latest, since)
	if totals.Queries < totalsBefore.Queries || settled != settledBefore {
		return false
	}
	if totals != totalsBefore || counts != countsBefore {
		h.changed = now
	}
	for _, day := range latest {
		i := slices.IndexFunc(old, func(d stats.Day) bool { return d.Start.Equal(day.Start) })
		if i < 0 || old[i].Detail == nil || day.Detail == nil {
			continue
		}
		hours := slices.DeleteFunc(slices.Clone(old[i].Detail.Hours), func(h stats.Hour) bool { return since.Sub(h.Start) < time.Hour })
		minutes := slices.DeleteFunc(slices.Clone(old[i].Detail.Minutes), func(m stats.Minute) bool {
			return since.Sub(m.Start) < time.Minute || now.Sub(m.Start) >= (store.KeptMinutes+1)*time.Minute
		})
		day.Detail.Hours, day.Detail.Minutes = append(hours, day.Detail.Hours...), append(minutes, day.Detail.Minutes...)
	}
	h.days[name] = slices.Concat(h.days[name][:kept], latest)
	return true
}

// sum adds up days. The settled counts leave out the minutes that had not ended at since.
func sum(days []stats.Day, since time.Time) (totals stats.Totals, counts, settled stats.Counts) {
	totals, detail := stats.Sum(days)
	if detail != nil {
		counts, settled = detail.Counts, detail.Counts
	}
	for _, day := range days {
		for i := 0; day.Detail != nil && i < len(day.Detail.Minutes); i++ {
			if m := &day.Detail.Minutes[i]; since.Sub(m.Start) < time.Minute {
				settled.Sub(&m.Counts)
			}
		}
	}
	return totals, counts, settled
}
