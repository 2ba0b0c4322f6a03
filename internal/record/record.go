// Package record keeps each engine's lifetime totals in memory and publishes
// them through a meter provider. A [Record] has one engine's totals, and a
// [Source] all the records of one provider.
package record

import (
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"golang.org/x/time/rate"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// A Record is one engine's totals. It is safe for concurrent use.
type Record struct {
	// The fields that every call touches come first, and inline: with thousands of
	// engines, each pointer followed is a cache miss.
	duration metric.Float64Histogram
	source   *Source      // held so that it lives as long as its records
	running  atomic.Int32 // calls that Drain would wait for
	mu       sync.Mutex
	totals   totals

	// Attribute sets are built once: that is most of what an OTel measurement costs.
	byStatus [schema.NumStatuses][1]metric.RecordOption

	name       string
	complaints rate.Sometimes

	firstAccount    atomic.Uint64 // a hash; 0 until a call has had an account
	severalAccounts atomic.Bool
}

type totals struct {
	state  int64 // see states
	counts schema.Row
}

// noState is the state gauge's value until a call has said something of the engine.
const noState = -1

// states gives the state gauge's value after a call of each status.
var states = [schema.NumStatuses]int64{
	engine.StatusOK:          0,
	engine.StatusRateLimited: 1,
	engine.StatusTimeout:     1,
	engine.StatusBlocked:     2,
	engine.StatusError:       2,
	engine.StatusCanceled:    noState,
	engine.StatusShed:        noState,
}

// A Call is one finished call, with every value in range.
type Call struct {
	Status                   engine.Status
	Reason                   engine.Reason
	Empty, Partial, OffTopic bool
	Results                  int64
	Score                    int64 // in thousandths
	Latency                  time.Duration
	Credits                  int64
	Backup                   bool          // see schema.BackupCalls
	TenantLoss               schema.Column // one of the schema.Tenant columns, or 0
}

func newRecord(source *Source, name string) *Record {
	r := &Record{name: name, source: source, duration: source.duration, complaints: rate.Sometimes{Interval: time.Minute}}
	r.totals.state = noState
	for s := range engine.Status(schema.NumStatuses) {
		attrs := []attribute.KeyValue{attribute.String(schema.EngineKey, name), attribute.String(schema.StatusKey, s.String())}
		if s != engine.StatusOK {
			attrs = append(attrs, attribute.String(ErrorTypeKey, s.String()))
		}
		r.byStatus[s][0] = metric.WithAttributes(attrs...)
	}
	return r
}

// Name returns the engine's name.
func (r *Record) Name() string { return r.name }

// MayComplain limits reports of faults in this engine's calls to one a minute.
func (r *Record) MayComplain() (may bool) {
	r.complaints.Do(func() { may = true })
	return may
}

// Add counts one call. A sampled span in ctx may become an exemplar.
func (r *Record) Add(ctx context.Context, c *Call) {
	score, sign := c.Score, schema.ScorePositive
	if score < 0 {
		score, sign = -score, schema.ScoreNegative
	}
	bucket := schema.FirstBucket(c.Status) + schema.BucketOf(c.Latency)
	n := &r.totals.counts

	r.mu.Lock()
	n[c.Status]++
	n[bucket]++
	n[schema.Results] = schema.Add(n[schema.Results], c.Results)
	n[schema.Micros] = schema.Add(n[schema.Micros], c.Latency.Microseconds())
	n[schema.Millis] = schema.Add(n[schema.Millis], c.Latency.Milliseconds())
	n[sign] = schema.Add(n[sign], score)
	if c.Reason != engine.ReasonNone {
		n[schema.ReasonColumn(c.Reason)]++
	}
	if c.Empty {
		n[schema.Empty]++
	}
	if c.Partial {
		n[schema.Partial]++
	}
	if c.OffTopic {
		n[schema.OffTopic]++
	}
	if c.Credits != 0 {
		n[schema.Credits] = schema.Add(n[schema.Credits], c.Credits)
	}
	if c.TenantLoss != 0 {
		n[c.TenantLoss]++
	}
	if c.Backup {
		addBackup(n, c)
	}
	if state := states[c.Status]; state != noState && c.TenantLoss == 0 {
		r.totals.state = state
	}
	r.mu.Unlock()

	// Valkey has its buckets from the totals, so this is for other readers alone.
	if r.duration.Enabled(ctx) {
		r.duration.Record(ctx, float64(c.Latency)/float64(time.Second), r.byStatus[c.Status][:]...)
	}
}

func addBackup(n *schema.Row, c *Call) {
	n[schema.BackupCalls]++
	if c.Status == engine.StatusOK {
		n[schema.BackupOK]++
	}
	if c.Empty {
		n[schema.BackupEmpty]++
	}
	if c.OffTopic {
		n[schema.BackupOffTopic]++
	}
}

// Refuse counts one call that never reached the engine.
func (r *Record) Refuse(cause engine.Cause) { r.Count(schema.RefusalColumn(cause)) }

// Count adds one to each of the columns, at one instant.
func (r *Record) Count(columns ...schema.Column) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range columns {
		r.totals.counts[c]++
	}
}

// SeveralAccounts notes the account of a call, and reports whether the engine's
// calls have had more than one.
func (r *Record) SeveralAccounts(account string) bool {
	if r.severalAccounts.Load() {
		return true
	}
	hash := maphash.String(accountSeed, account) | 1 // the name may be a key, so it is not kept
	if r.firstAccount.Load() == 0 {
		r.firstAccount.CompareAndSwap(0, hash)
	}
	several := r.firstAccount.Load() != hash
	if several {
		r.severalAccounts.Store(true)
	}
	return several
}

var accountSeed = maphash.MakeSeed()

// AddFeedback counts the engine's wins plus its losses, and its wins, in millionths.
func (r *Record) AddFeedback(shown, chosen int64) { r.addPair(schema.Shown, shown, chosen) }

// AddAgreement counts the engine's top places, and those whose result a peer also returned.
func (r *Record) AddAgreement(compared, agreed int64) { r.addPair(schema.Compared, compared, agreed) }

// addPair adds to a column and the next, at one instant. Neither amount may be negative.
func (r *Record) addPair(c schema.Column, first, second int64) {
	n := &r.totals.counts
	r.mu.Lock()
	defer r.mu.Unlock()
	n[c], n[c+1] = schema.Add(n[c], first), schema.Add(n[c+1], second)
}

// snapshot copies the totals at one instant, so a collection never splits a call.
func (r *Record) snapshot() totals {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.totals
}
