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
	// overlap is how far a refresh reads back before the previous one. It covers
	// a writer's usual delay. Calls that arrive later still cost a second read.
	overlap = time.Minute

	// rereadEvery is the time in which the refreshes take turns to read every
	// engine's whole history again. Past days change only when a writer delivers
	// very late or an operator edits them, and this is how long that can go unseen.
	rereadEvery = 15 * time.Minute
)

// A history is a copy of the stats that package quality needs, kept up to date
// with as little reading as possible. It never changes a Detail that it has
// handed out.
type history struct {
	reader reader
	named  []string // from WithEngines

	at       time.Time // of the last update; zero if the next must read everything
	engines  map[string]*engineHistory
	names    []string        // of engines, in order
	turn     int             // the index in names of the next to be read whole
	stale    []string        // engines that a scan has found, or has missed
	problems []stats.Problem // those of no engine
}

type engineHistory struct {
	days     []stats.Day // earliest first
	problems []stats.Problem
}

// forget makes the next update read everything.
func (h *history) forget() { h.at = time.Time{} }

// canUpdate reports whether reading the changes will do. Wall clocks are
// compared, since the stats go by them even if they are set.
func (h *history) canUpdate(now time.Time) bool {
	gap := now.Sub(h.at)
	return gap >= 0 && gap < rereadEvery && now.Location() == h.at.Location()
}

// update brings the copy up to now.
func (h *history) update(ctx context.Context, now time.Time) (err error) {
	if !h.canUpdate(now) {
		err = h.readAll(ctx, now)
	} else {
		err = h.readChanges(ctx, now)
	}
	h.at, h.stale = now.Round(0), nil
	h.names = slices.Sorted(maps.Keys(h.engines))
	return err
}

func (h *history) readAll(ctx context.Context, now time.Time) error {
	result, err := h.reader.Read(ctx, stats.Query{Engines: h.named, Last: now, Days: quality.HistoryDays, HourDays: quality.HourDays})
	h.engines, h.problems = byEngine(result), problemsOfNoEngine(result)
	for _, name := range h.named {
		if h.engines[name] == nil {
			h.engines[name] = new(engineHistory)
		}
	}
	return err
}

// readChanges reads each engine's totals for today, and its latest minutes.
// Only where those minutes do not explain the totals does it read more.
func (h *history) readChanges(ctx context.Context, now time.Time) error {
	layout := store.Layout{Location: now.Location()}
	since := h.at.Add(-overlap)
	days := 1
	if since.Before(layout.Day(now)) {
		days = 2
	}
	latest, err := h.read(ctx, stats.Query{Engines: h.names, Last: now, Days: days, HourDays: days, Since: since})
	if err != nil {
		return err
	}
	var unexplained []string
	whole := slices.Concat(h.stale, h.nextTurn(now.Sub(h.at)))
	for _, name := range h.names {
		switch e := h.engines[name]; {
		case e.isReset(latest[name], layout.Day(since)):
			whole = append(whole, name)
		case !e.extend(latest[name], since, now):
			unexplained = append(unexplained, name)
		}
	}

	// A writer that is late with today's calls may be late with yesterday's too.
	twoDays, err := h.read(ctx, stats.Query{Engines: unexplained, Last: now, Days: 2, HourDays: 2})
	if err != nil {
		return err
	}
	for name, read := range twoDays {
		h.engines[name].replaceFrom(layout.PreviousDay(now), read)
	}

	reread, err := h.read(ctx, stats.Query{Engines: whole, Last: now, Days: quality.HistoryDays, HourDays: quality.HourDays})
	for name, read := range reread {
		h.engines[name] = read
		if len(read.days) == 0 && len(read.problems) == 0 && len(h.named) == 0 {
			delete(h.engines, name)
		}
	}
	return err
}

// read returns an entry for each of q's engines, and reads nothing if it has none.
func (h *history) read(ctx context.Context, q stats.Query) (map[string]*engineHistory, error) {
	if len(q.Engines) == 0 {
		return nil, nil
	}
	result, err := h.reader.Read(ctx, q)
	if err != nil {
		return nil, err
	}
	if len(h.named) > 0 { // otherwise the scans bring them
		h.problems = problemsOfNoEngine(result)
	}
	engines := byEngine(result)
	for _, name := range q.Engines {
		if engines[name] == nil {
			engines[name] = new(engineHistory)
		}
	}
	return engines, nil
}

// nextTurn returns the engines whose turn it is to be read whole, gap after the
// last update.
func (h *history) nextTurn(gap time.Duration) (names []string) {
	if len(h.names) == 0 {
		return nil
	}
	for range 1 + time.Duration(len(h.names))*gap/rereadEvery {
		h.turn = (h.turn + 1) % len(h.names)
		names = append(names, h.names[h.turn])
	}
	return names
}

// noteScan has the next update read the engines on which a scan disagrees with h.
func (h *history) noteScan(scan stats.Result, now time.Time) {
	h.problems = problemsOfNoEngine(scan)
	oldest := store.Layout{Location: now.Location()}.Day(now).AddDate(0, 0, 1-quality.HistoryDays)
	missed := maps.Clone(h.engines)
	for _, span := range scan.Engines {
		if _, known := missed[span.Engine]; !known && !span.Last.Before(oldest) && !span.First.After(now) {
			h.stale = append(h.stale, span.Engine)
		}
		delete(missed, span.Engine)
	}
	h.stale = slices.AppendSeq(h.stale, maps.Keys(missed))
}

// result returns the copy in the order of a [stats.Result].
func (h *history) result() (days []stats.Day, problems []stats.Problem) {
	var total int
	for _, e := range h.engines {
		total += len(e.days)
	}
	days, problems = make([]stats.Day, 0, total), slices.Clone(h.problems)
	for _, name := range h.names {
		days, problems = append(days, h.engines[name].days...), append(problems, h.engines[name].problems...)
	}
	slices.SortFunc(problems, func(a, b stats.Problem) int { return strings.Compare(a.Key, b.Key) })
	return days, problems
}

func byEngine(result stats.Result) map[string]*engineHistory {
	engines := map[string]*engineHistory{}
	for days := result.Days; len(days) > 0; {
		n := 1
		for n < len(days) && days[n].Engine == days[0].Engine {
			n++
		}
		// A copy, or one engine would keep every other's old days from being freed.
		engines[days[0].Engine], days = &engineHistory{days: slices.Clone(days[:n])}, days[n:]
	}
	for _, p := range result.Problems {
		if p.Engine == "" {
			continue
		}
		if engines[p.Engine] == nil {
			engines[p.Engine] = new(engineHistory)
		}
		engines[p.Engine].problems = append(engines[p.Engine].problems, p)
	}
	return engines
}

func problemsOfNoEngine(result stats.Result) []stats.Problem {
	return slices.DeleteFunc(slices.Clone(result.Problems), func(p stats.Problem) bool { return p.Engine != "" })
}
