package stats

import (
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// A Day is one engine's stats for one day. It may have no query, and only
// refusals or feedback.
type Day struct {
	Engine string
	Start  time.Time // the day's first instant, in the stats' time zone
	Totals
	Detail *Detail // nil when unknown, as for a hash that only another tracker wrote
}

// Totals are the six fields of the daily hash. If the hash was evicted, they are
// worked out from the [Detail].
type Totals struct {
	Queries         int64
	ResultsReturned int64
	Errors          int64 // errors and timeouts
	RateLimited     int64
	TotalLatencyMS  int64 // each call truncated to whole milliseconds
	TotalScore      int64 // each call's mean score in thousandths, truncated
}

// Detail holds the counts that [Totals] lack. It covers only the calls that
// otelsearch recorded, which are fewer than Queries when another tracker
// shares the hash.
type Detail struct {
	Counts
	Latency []Bucket // the buckets that hold calls, fastest first; empty when unknown
	Hours   []Hour   // the hours that have counts, earliest first

	// Minutes are those of the last three hours that have counts, earliest first.
	// They come with the hours.
	Minutes []Minute
}

// Counts describe a set of calls.
type Counts struct {
	ByStatus      [engine.StatusShed + 1]int64 // indexed by engine.Status
	Results       int64
	Empty         int64 // successful calls without a result
	Partial       int64
	OffTopic      int64
	LatencyMicros int64
	Score         int64 // as in Totals.TotalScore

	ByReason [engine.NumReasons]int64 // failed calls whose reason is known, indexed by engine.Reason
	Refused  [engine.NumCauses]int64  // calls that were never dispatched, indexed by engine.Cause

	// Package fanout compares each hit that a user chooses with its neighbors. These
	// count the engine's part in that, in millionths, so Chosen/Shown is a win rate.
	Shown  int64 // its wins plus its losses
	Chosen int64 // its wins

	Compared int64 // its top results that package fanout compared with other engines'
	Agreed   int64 // those of them that another engine returned too

	Credits int64 // billed by the provider; see otelsearch.WithCharge
	Tenant  TenantLosses
	Backup  BackupCalls
	Chained ChainResults
	Paused  int64 // the refusals that an operator's suspension caused; they are in Refused too
}

// TenantLosses are the calls that were lost because of one tenant's key, and so
// say nothing of the engine. They are in ByStatus, ByReason and Refused too.
type TenantLosses struct {
	Auth        int64 // failed for engine.ReasonAuth
	Quota       int64 // failed for engine.ReasonQuota
	RateLimited int64 // were rate limited, for any other reason
	Blocked     int64 // were blocked, for no known reason
	BadRequest  int64 // failed for engine.ReasonBadRequest
	Refused     int64 // were never dispatched, since the account was suspended or at a limit
}

// BackupCalls are the calls with a query that an earlier engine of a chain could
// not answer well or in time. Such queries are harder than most. The calls are in
// the other counts too.
type BackupCalls struct{ Calls, OK, Empty, OffTopic int64 }

// ChainResults count the searches in which package fallback asked the engine.
type ChainResults struct {
	Answered int64 // the chain returned its answer

	// The chain passed it over.
	Refused, Failed int64
	Unaccepted      int64 // its answer was empty, or otherwise not accepted
	Late            int64 // it had not answered by the end of the search
}

// Calls returns the number of calls of any status.
func (c Counts) Calls() (n int64) {
	for _, calls := range c.ByStatus {
		n += calls
	}
	return n
}

// An Hour holds the calls collected in the hour from Start.
type Hour struct {
	Start time.Time
	Counts
}

// A Minute holds the calls collected in the minute from Start.
type Minute struct {
	Start time.Time
	Counts
}

// A Bucket counts the calls that took more than Above and at most UpTo. The
// slowest bucket has no upper bound, and an UpTo of zero.
type Bucket struct {
	Above, UpTo time.Duration
	Calls       int64
}
