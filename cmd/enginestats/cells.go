package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// A record is one engine's day, hour or minute. Only a day has Totals and percentiles.
type record struct {
	stats.Day
	period period
}

// A period is what one record spans, and names the column of its start.
type period string

const day, hour, minute period = "day", "hour", "minute"

// A cell is one figure of a record, under its column's name. Empty text means unknown.
type cell struct{ name, text string }

func (r *record) csv() []cell {
	return slices.Concat(r.totals(), r.detail(), r.signals("signal_", quality.Signals()...))
}

// totals returns the six fields and their quotients, for JSON and CSV.
func (r *record) totals() []cell {
	if r.period != day {
		return nil
	}
	return []cell{
		{"queries", integer(r.Queries)}, {"results_returned", integer(r.ResultsReturned)},
		{"errors", integer(r.Errors)}, {"rate_limited", integer(r.RateLimited)},
		{"total_latency_ms", integer(r.TotalLatencyMS)}, {"total_score", integer(r.TotalScore)},
		{"avg_latency_ms", decimal(r.AvgLatencyMS())}, {"avg_score", decimal(r.AvgScore())},
		{"error_rate", decimal(r.ErrorRate())}, {"rate_limit_rate", decimal(r.RateLimitRate())},
	}
}

// detail returns every counter, for JSON and CSV.
func (r *record) detail() []cell {
	d, cells := cmp.Or(r.Detail, new(stats.Detail)), make([]cell, 0, 48)
	add := func(name string, n int64) { cells = append(cells, r.counter(name, n, integer)) }
	add("calls", d.Calls())
	for status, n := range d.ByStatus {
		add(engine.Status(status).String()+"_calls", n)
	}
	add("results", d.Results)
	add("score", d.Score)
	add("latency_us", d.LatencyMicros)
	add("empty", d.Empty)
	add("partial", d.Partial)
	add("off_topic", d.OffTopic)
	cells = append(cells, r.signals("", quality.Empty, quality.Partial, quality.OffTopic)...)
	cells = append(cells, r.percentiles("_ms", decimal)...)
	for reason := engine.ReasonNone + 1; reason < engine.NumReasons; reason++ {
		add("reason_"+reason.String(), d.ByReason[reason])
	}
	add("refused", refused(d))
	for cause, n := range d.Refused {
		add("refused_"+engine.Cause(cause).String(), n)
	}
	add("credits", d.Credits)
	add("chain_answered", d.Chained.Answered)
	for _, t := range passedOver(d.Chained) {
		add("chain_"+t.name, t.count)
	}
	add("backup_calls", d.Backup.Calls)
	return cells
}

// signals returns signals under the names that check gives them.
func (r *record) signals(prefix string, signals ...quality.Signal) (cells []cell) {
	for _, s := range signals {
		cells = append(cells, r.signal(prefix+s.String(), s, decimal))
	}
	return cells
}

// table returns the cells of a table, which has each signal as the pages and the findings do.
func (r *record) table() []cell {
	d := cmp.Or(r.Detail, new(stats.Detail))
	shown := func(name string, s quality.Signal) cell { return r.signal(name, s, s.Format) }
	calls := r.counter("calls", d.Calls(), printable.Count)
	if r.period == day {
		calls = cell{"queries", printable.Count(r.Queries)}
	}
	return slices.Concat([]cell{
		calls,
		shown("unanswered", quality.Unanswered),
		shown("errors", quality.Errors),
		shown("limited", quality.RateLimited),
		shown("blocked", quality.Blocked),
		r.counter("canceled", d.ByStatus[engine.StatusCanceled], printable.Count),
		r.counter("refused", refused(d), printable.Count),
		shown("empty", quality.Empty),
		shown("partial", quality.Partial),
		shown("off-topic", quality.OffTopic),
		shown("results/answer", quality.Results),
		shown("score/answer", quality.Score),
		shown("latency", quality.Latency),
	}, r.percentiles("", quality.Latency.Format), []cell{
		r.counter("credits", d.Credits, printable.Count),
		{"in chains", phrase(commonestFirst("", tally{"answered", d.Chained.Answered}),
			commonestFirst("passed over: ", passedOver(d.Chained)...), commonestFirst("", tally{"as backup", d.Backup.Calls}))},
		{"reasons", phrase(commonestFirst("", byName[engine.Reason](d.ByReason[:])...),
			commonestFirst("refused: ", byName[engine.Cause](d.Refused[:])...))},
	})
}

// counter returns a cell that is unknown for a record without detail.
func (r *record) counter(name string, n int64, format func(int64) string) cell {
	if r.Detail == nil {
		return cell{name: name}
	}
	return cell{name, format(n)}
}

func (r *record) signal(name string, s quality.Signal, format func(float64) string) cell {
	if value, known := s.OfTotals(r.Totals, r.Detail); known {
		return cell{name, format(value)}
	}
	return cell{name: name}
}

func (r *record) percentiles(unit string, format func(ms float64) string) (cells []cell) {
	if r.period != day {
		return nil
	}
	for _, rank := range [...]int64{50, 95, 99} {
		c := cell{name: "p" + integer(rank) + unit}
		if took, ok := r.Detail.Percentile(float64(rank)); ok {
			c.text = format(float64(took.Microseconds()) / 1000)
		}
		cells = append(cells, c)
	}
	return cells
}

func refused(d *stats.Detail) (calls int64) {
	for _, n := range d.Refused {
		calls += n
	}
	return calls
}

type tally struct {
	name  string
	count int64
}

// byName names the counts, other than zero, of an array that is indexed by the enumeration E.
func byName[E ~uint8](counts []int64) (tallies []tally) {
	for i, n := range counts {
		if n > 0 {
			tallies = append(tallies, tally{fmt.Sprint(E(i)), n})
		}
	}
	return tallies
}

func passedOver(c stats.ChainResults) []tally {
	return []tally{{"refused", c.Refused}, {"failed", c.Failed}, {"unaccepted", c.Unaccepted}, {"late", c.Late}}
}

// commonestFirst returns a text such as "refused: suspended 40, quota 2", or "" if every count is zero.
func commonestFirst(label string, tallies ...tally) (text string) {
	slices.SortStableFunc(tallies, func(a, b tally) int { return cmp.Compare(b.count, a.count) })
	for _, t := range tallies {
		if t.count > 0 {
			text, label = text+label+t.name+" "+printable.Count(t.count), ", "
		}
	}
	return text
}

// phrase joins the clauses that are not empty.
func phrase(clauses ...string) string {
	return strings.Join(slices.DeleteFunc(clauses, func(c string) bool { return c == "" }), "; ")
}
