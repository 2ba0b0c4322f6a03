package main

import (
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// A record is one engine's day or hour. An hour has only its Detail's counts.
type record = stats.Day

// A column is one figure of a record, as text. Empty text means unknown.
type column struct {
	name  string
	value func(*record) string
}

// A view says which columns show prints.
type view struct {
	period, layout string   // the name and form of a record's start
	totals, detail []column // in JSON and CSV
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
	detail: append(countColumns(),
		column{"p50_ms", percentile(50, decimal)},
		column{"p95_ms", percentile(95, decimal)},
		column{"p99_ms", percentile(99, decimal)},
	),
	table: []column{
		{"QUERIES", func(r *record) string { return integer(r.Queries) }},
		{"RESULTS", func(r *record) string { return integer(r.ResultsReturned) }},
		{"SCORE", func(r *record) string { return quality.Score.Format(r.AvgScore()) }},
		{"ERRORS", func(r *record) string { return share(r.ErrorRate()) }},
		{"LIMITED", func(r *record) string { return share(r.RateLimitRate()) }},
		{"LATENCY", func(r *record) string { return quality.Latency.Format(r.AvgLatencyMS()) }},
		{"P50", percentile(50, quality.Latency.Format)},
		{"P95", percentile(95, quality.Latency.Format)},
		{"P99", percentile(99, quality.Latency.Format)},
		blockedColumn, emptyColumn, partialColumn, offTopicColumn,
	},
}

var byHour = view{
	period: "hour", layout: time.RFC3339,
	detail: countColumns(),
	table: []column{
		detail("CALLS", func(d *stats.Detail) string { return integer(d.Calls()) }),
		detail("RESULTS", func(d *stats.Detail) string { return integer(d.Results) }),
		detail("SCORE", func(d *stats.Detail) string { return quality.Score.Format(thousandthsPerCall(d, d.Score)) }),
		detail("ERRORS", func(d *stats.Detail) string {
			return share(d.Share(engine.StatusError) + d.Share(engine.StatusTimeout))
		}),
		detail("LIMITED", func(d *stats.Detail) string { return share(d.Share(engine.StatusRateLimited)) }),
		detail("LATENCY", func(d *stats.Detail) string { return quality.Latency.Format(thousandthsPerCall(d, d.LatencyMicros)) }),
		blockedColumn, emptyColumn, partialColumn, offTopicColumn,
	},
}

var (
	share = quality.Errors.Format

	blockedColumn  = detail("BLOCKED", func(d *stats.Detail) string { return share(d.Share(engine.StatusBlocked)) })
	emptyColumn    = detail("EMPTY", func(d *stats.Detail) string { return share(d.EmptyShare()) })
	partialColumn  = detail("PARTIAL", func(d *stats.Detail) string { return share(d.PartialShare()) })
	offTopicColumn = detail("OFF-TOPIC", func(d *stats.Detail) string { return share(d.OffTopicShare()) })
)

func countColumns() []column {
	columns := []column{detail("calls", func(d *stats.Detail) string { return integer(d.Calls()) })}
	for s := range engine.Status(schema.NumStatuses) {
		columns = append(columns, detail(s.String()+"_calls", func(d *stats.Detail) string { return integer(d.ByStatus[s]) }))
	}
	return append(columns,
		detail("results", func(d *stats.Detail) string { return integer(d.Results) }),
		detail("score", func(d *stats.Detail) string { return integer(d.Score) }),
		detail("latency_us", func(d *stats.Detail) string { return integer(d.LatencyMicros) }),
		detail("empty", func(d *stats.Detail) string { return integer(d.Empty) }),
		detail("partial", func(d *stats.Detail) string { return integer(d.Partial) }),
		detail("off_topic", func(d *stats.Detail) string { return integer(d.OffTopic) }),
		detail("empty_share", func(d *stats.Detail) string { return decimal(d.EmptyShare()) }),
		detail("partial_share", func(d *stats.Detail) string { return decimal(d.PartialShare()) }),
		detail("off_topic_share", func(d *stats.Detail) string { return decimal(d.OffTopicShare()) }),
	)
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

func percentile(p float64, format func(ms float64) string) func(*record) string {
	return func(r *record) string {
		took, ok := r.Detail.Percentile(p)
		if !ok {
			return ""
		}
		return format(float64(took.Microseconds()) / 1000)
	}
}

func thousandthsPerCall(d *stats.Detail, sum int64) float64 {
	return float64(sum) / 1000 / float64(d.Calls())
}
