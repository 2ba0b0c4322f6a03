package store

import "github.com/otelsearch/otelsearch/internal/schema"

// HashFields are the daily hash's fields.
var HashFields = [...]string{"queries", "results_returned", "errors", "rate_limited", "total_latency_ms", "total_score"}

// HashOf returns what a row adds to each of HashFields. rows.lua has its twin.
func HashOf(r *schema.Row) [len(HashFields)]int64 {
	return [...]int64{
		r.Calls(), r[schema.Results], r[schema.Error] + r[schema.Timeout], r[schema.RateLimited],
		r[schema.Millis], r[schema.ScorePositive] - r[schema.ScoreNegative],
	}
}
