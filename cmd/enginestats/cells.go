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

// A period is what one row spans, and names the column of its start.
type period string

const day, hour, minute period = "day", "hour", "minute"

// A cell is one figure of a row, under its column's name. Empty text means unknown.
type cell struct{ name, text string }

// A row is one engine's day, hour or minute. Only a day has Totals and percentiles.
type row struct {
	stats.Day
	period period
	cells  []cell
}

// fill returns the cells that add makes of d. The next call reuses their memory.
func (r *row) fill(d stats.Day, add func(*row)) []cell {
	r.Day, r.cells = d, r.cells[:0]
	add(r)
	return r.cells
}

func (r *row) add(name, text string) { r.cells = append(r.cells, cell{name, text}) }

func (r *row) addIfKnown(name, text string, known bool) {
	if !known {
		text = ""
	}
	r.add(name, text)
}

func (r *row) addCSV() {
	r.addTotals()
	r.addDetail()
	r.addSignals("signal_", quality.Signals()...)
}

// addTotals adds the six daily totals and their quotients, for JSON and CSV.
func (r *row) addTotals() {
	if r.period != day {
		return
	}
	r.cells = append(r.cells, []cell{
		{"queries", integer(r.Queries)}, {"results_returned", integer(r.ResultsReturned)},
		{"errors", integer(r.Errors)}, {"rate_limited", integer(r.RateLimited)},
		{"total_latency_ms", integer(r.TotalLatencyMS)}, {"total_score", integer(r.TotalScore)},
		{"avg_latency_ms", decimal(r.AvgLatencyMS())}, {"avg_score", decimal(r.AvgScore())},
		{"error_rate", decimal(r.ErrorRate())}, {"rate_limit_rate", decimal(r.RateLimitRate())},
	}...)
}

// addDetail adds every counter, for JSON and CSV.
func (r *row) addDetail() {
	d := cmp.Or(r.Detail, new(stats.Detail))
	add := func(name string, n int64) { r.addIfKnown(name, integer(n), r.Detail != nil) }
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
	r.addSignals("", quality.Empty, quality.Partial, quality.OffTopic)
	r.addPercentiles("_ms", decimal)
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
}

// addTable adds the cells of a table, which writes each signal as the dashboard does.
func (r *row) addTable() {
	d := cmp.Or(r.Detail, new(stats.Detail))
	count := func(name string, n int64) { r.addIfKnown(name, printable.Count(n), r.Detail != nil) }
	signal := func(name string, s quality.Signal) { r.addSignal(name, s, s.Format) }
	if r.period == day {
		r.add("queries", printable.Count(r.Queries))
	} else {
		count("calls", d.Calls())
	}
	signal("unanswered", quality.Unanswered)
	signal("errors", quality.Errors)
	signal("limited", quality.RateLimited)
	signal("blocked", quality.Blocked)
	count("canceled", d.ByStatus[engine.StatusCanceled])
	count("refused", refused(d))
	signal("empty", quality.Empty)
	signal("partial", quality.Partial)
	signal("off-topic", quality.OffTopic)
	signal("results/answer", quality.Results)
	signal("score/answer", quality.Score)
	signal("latency", quality.Latency)
	r.addPercentiles("", quality.Latency.Format)
	count("credits", d.Credits)
	r.add("in chains", phrase(commonestFirst("", tally{"answered", d.Chained.Answered}),
		commonestFirst("passed over: ", passedOver(d.Chained)...), commonestFirst("", tally{"as backup", d.Backup.Calls})))
	r.add("reasons", phrase(commonestFirst("", byName[engine.Reason](d.ByReason[:])...),
		commonestFirst("refused: ", byName[engine.Cause](d.Refused[:])...)))
}

// addSignals adds signals under the names that check gives them.
func (r *row) addSignals(prefix string, signals ...quality.Signal) {
	for _, s := range signals {
		r.addSignal(prefix+s.String(), s, decimal)
	}
}

func (r *row) addSignal(name string, s quality.Signal, format func(float64) string) {
	value, known := s.OfTotals(r.Totals, r.Detail)
	r.addIfKnown(name, format(value), known)
}

func (r *row) addPercentiles(unit string, format func(ms float64) string) {
	if r.period != day {
		return
	}
	for _, rank := range [...]int64{50, 95, 99} {
		took, known := r.Detail.Percentile(float64(rank))
		r.addIfKnown("p"+integer(rank)+unit, format(float64(took.Microseconds())/1000), known)
	}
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
