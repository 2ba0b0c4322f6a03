package main

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// A record is one engine's day, hour or minute. Only a day has Totals and
// percentiles.
type record = stats.Day

// A column is one figure of a record, as text. Empty text means unknown.
type column struct {
	name  string
	value func(*record) string
}

// A view says which columns show prints.
type view struct {
	period, layout string   // the name and form of a record's start
	totals, detail []column // in JSON and CSV, where signalColumns follow
	table          []column
}

var byDay = view{
	period: "day", layout: time.DateOnly,
	totals: []column{
		{"queries", func(r *record) string { return integer(r.Queries) }},
		{"results_returned", func(r *record) string { return integer(r.ResultsReturned) }},
		{"errors", func(r *record) string { return integer(r.Errors) }},
		{"rate_limited", func(r *record) string { return integer(r.RateLimited) }},
		{"total_latency_ms", func(r *record) string { return integer(r.TotalLatencyMS) }},
		{"total_score", func(r *record) string { return integer(r.TotalScore) }},
		{"avg_latency_ms", func(r *record) string { return decimal(r.AvgLatencyMS()) }},
		{"avg_score", func(r *record) string { return decimal(r.AvgScore()) }},
		{"error_rate", func(r *record) string { return decimal(r.ErrorRate()) }},
		{"rate_limit_rate", func(r *record) string { return decimal(r.RateLimitRate()) }},
	},
	detail: slices.Concat(countColumns(), []column{
		{"p50_ms", percentile(50, decimal)},
		{"p95_ms", percentile(95, decimal)},
		{"p99_ms", percentile(99, decimal)},
	}, optionalColumns()),
	table: tableColumns(
		column{"QUERIES", func(r *record) string { return printable.Count(r.Queries) }},
		column{"P50", percentile(50, quality.Latency.Format)},
		column{"P95", percentile(95, quality.Latency.Format)},
		column{"P99", percentile(99, quality.Latency.Format)},
	),
}

var byHour, byMinute = partOfDay("hour"), partOfDay("minute")

func partOfDay(period string) view {
	return view{
		period: period, layout: time.RFC3339,
		detail: append(countColumns(), optionalColumns()...),
		table:  tableColumns(tableCounter("CALLS", (*stats.Detail).Calls)),
	}
}

// tableColumns shows each signal as the pages and the findings do.
func tableColumns(calls column, percentiles ...column) []column {
	shown := func(name string, s quality.Signal) column { return signalColumn(name, s, s.Format) }
	return slices.Concat([]column{
		calls,
		shown("UNANSWERED", quality.Unanswered),
		shown("ERRORS", quality.Errors),
		shown("LIMITED", quality.RateLimited),
		shown("BLOCKED", quality.Blocked),
		tableCounter("CANCELED", func(d *stats.Detail) int64 { return d.ByStatus[engine.StatusCanceled] }),
		tableCounter("REFUSED", refused),
		shown("EMPTY", quality.Empty),
		shown("PARTIAL", quality.Partial),
		shown("OFF-TOPIC", quality.OffTopic),
		shown("RESULTS/ANSWER", quality.Results),
		shown("SCORE/ANSWER", quality.Score),
		shown("LATENCY", quality.Latency),
	}, percentiles, []column{
		tableCounter("CREDITS", func(d *stats.Detail) int64 { return d.Credits }),
		detail("IN CHAINS", inChains),
		detail("REASONS", reasons),
	})
}

func countColumns() []column {
	columns := []column{counter("calls", (*stats.Detail).Calls)}
	for s := range engine.Status(schema.NumStatuses) {
		columns = append(columns, counter(s.String()+"_calls", func(d *stats.Detail) int64 { return d.ByStatus[s] }))
	}
	columns = append(columns,
		counter("results", func(d *stats.Detail) int64 { return d.Results }),
		counter("score", func(d *stats.Detail) int64 { return d.Score }),
		counter("latency_us", func(d *stats.Detail) int64 { return d.LatencyMicros }),
		counter("empty", func(d *stats.Detail) int64 { return d.Empty }),
		counter("partial", func(d *stats.Detail) int64 { return d.Partial }),
		counter("off_topic", func(d *stats.Detail) int64 { return d.OffTopic }),
	)
	for _, s := range []quality.Signal{quality.Empty, quality.Partial, quality.OffTopic} {
		columns = append(columns, signalColumn(s.String(), s, decimal))
	}
	return columns
}

// optionalColumns are the counters that a writer may leave out: failed calls by
// reason, refused calls by cause, credits, and what chains made of the engine.
func optionalColumns() (columns []column) {
	for r := engine.ReasonNone + 1; r < engine.NumReasons; r++ {
		columns = append(columns, counter("reason_"+r.String(), func(d *stats.Detail) int64 { return d.ByReason[r] }))
	}
	columns = append(columns, counter("refused", refused))
	for c := range engine.Cause(engine.NumCauses) {
		columns = append(columns, counter("refused_"+c.String(), func(d *stats.Detail) int64 { return d.Refused[c] }))
	}
	return append(columns,
		counter("credits", func(d *stats.Detail) int64 { return d.Credits }),
		counter("chain_answered", func(d *stats.Detail) int64 { return d.Chained.Answered }),
		counter("chain_refused", func(d *stats.Detail) int64 { return d.Chained.Refused }),
		counter("chain_failed", func(d *stats.Detail) int64 { return d.Chained.Failed }),
		counter("chain_unaccepted", func(d *stats.Detail) int64 { return d.Chained.Unaccepted }),
		counter("chain_late", func(d *stats.Detail) int64 { return d.Chained.Late }),
		counter("backup_calls", func(d *stats.Detail) int64 { return d.Backup.Calls }),
	)
}

// signalColumns have every signal, under the name that check gives it.
var signalColumns = func() (columns []column) {
	for _, s := range quality.Signals() {
		columns = append(columns, signalColumn(s.String(), s, decimal))
	}
	return columns
}()

func signalColumn(name string, s quality.Signal, format func(float64) string) column {
	return column{name, func(r *record) string {
		value, known := s.OfTotals(r.Totals, r.Detail)
		if !known {
			return ""
		}
		return format(value)
	}}
}

// detail returns a column that is unknown for a record without detail.
func detail(name string, value func(*stats.Detail) string) column {
	return column{name, func(r *record) string {
		if r.Detail == nil {
			return ""
		}
		return value(r.Detail)
	}}
}

func counter(name string, value func(*stats.Detail) int64) column {
	return detail(name, func(d *stats.Detail) string { return integer(value(d)) })
}

func tableCounter(name string, value func(*stats.Detail) int64) column {
	return detail(name, func(d *stats.Detail) string { return printable.Count(value(d)) })
}

func percentile(p float64, format func(ms float64) string) func(*record) string {
	return func(r *record) string {
		took, ok := r.Detail.Percentile(p)
		if !ok {
			return ""
		}
		return format(float64(took.Microseconds()) / 1000)
	}
}

func refused(d *stats.Detail) (calls int64) {
	for _, n := range d.Refused {
		calls += n
	}
	return calls
}

// reasons returns a text such as "auth 12, server 3; refused: suspended 40".
func reasons(d *stats.Detail) string {
	var failed, refused []tally
	for r, n := range d.ByReason {
		failed = append(failed, tally{engine.Reason(r).String(), n})
	}
	for c, n := range d.Refused {
		refused = append(refused, tally{engine.Cause(c).String(), n})
	}
	return strings.TrimPrefix(commonestFirst("", failed...)+commonestFirst("; refused: ", refused...), "; ")
}

// inChains returns a text such as "answered 90; passed over: failed 7, late 3; as backup 40".
func inChains(d *stats.Detail) string {
	c := d.Chained
	passed := []tally{{"refused", c.Refused}, {"failed", c.Failed}, {"unaccepted", c.Unaccepted}, {"late", c.Late}}
	return strings.TrimPrefix(commonestFirst("", tally{"answered", c.Answered})+
		commonestFirst("; passed over: ", passed...)+commonestFirst("; ", tally{"as backup", d.Backup.Calls}), "; ")
}

type tally struct {
	name  string
	count int64
}

// commonestFirst lists the tallies that are not zero after a label, or returns "" if all are.
func commonestFirst(label string, tallies ...tally) string {
	slices.SortStableFunc(tallies, func(a, b tally) int { return cmp.Compare(b.count, a.count) })
	var text strings.Builder
	for _, t := range tallies {
		if t.count > 0 {
			text.WriteString(label + t.name + " " + printable.Count(t.count))
			label = ", "
		}
	}
	return text.String()
}
