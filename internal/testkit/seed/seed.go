// Package seed stores ready-made stats in Valkey, for tests, benchmarks and the
// example's demo.
package seed

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/stats"
)

// Buckets returns the stored latency buckets' upper bounds, for simulate.Fleet.
func Buckets() []time.Duration {
	bounds := make([]time.Duration, len(schema.Bounds))
	for i := range bounds {
		bounds[i] = schema.Bound(i)
	}
	return bounds
}

// Write stores days as if a writer had recorded them, over any that are there.
// Live writers can go on adding to them.
func Write(ctx context.Context, client valkey.Client, layout store.Layout, days []stats.Day) error {
	for batch := range slices.Chunk(days, 256) {
		var commands valkey.Commands
		set := func(key string, ttl time.Duration, fields ...string) {
			commands = append(commands,
				client.B().Del().Key(key).Build(),
				client.B().Arbitrary("HSET").Keys(key).Args(fields...).Build(),
				client.B().Expire().Key(key).Seconds(int64(ttl/time.Second)).Build())
		}
		for _, day := range batch {
			keys := layout.Keys(day.Engine, day.Start)
			set(keys.Hash, layout.TTL, hashFields(day.Totals)...)
			if day.Detail == nil {
				continue
			}
			row := dayRow(day)
			packed := schema.Pack(row[:])
			fields := []string{store.VersionField, store.Version, store.DayField, packed}
			for _, hour := range day.Detail.Hours {
				row := countsRow(hour.Counts)
				fields = append(fields, store.HourField(int(hour.Start.Sub(day.Start)/time.Hour)), schema.Pack(row[:]))
			}
			set(keys.Detail, layout.TTL, fields...)
			if len(day.Detail.Minutes) > 0 {
				set(keys.Minutes, store.MinutesTTL, minuteFields(day)...)
			}
			// A detail without its ledger would look to a writer like an eviction.
			if time.Since(day.Start) < store.LedgerTTL {
				set(keys.Ledger, store.LedgerTTL, "sum", packed)
			}
		}
		for _, reply := range client.DoMulti(ctx, commands...) {
			if err := reply.Error(); err != nil {
				return fmt.Errorf("seeding Valkey: %w", err)
			}
		}
	}
	return nil
}

func hashFields(t stats.Totals) (fields []string) {
	for i, total := range [...]int64{t.Queries, t.ResultsReturned, t.Errors, t.RateLimited, t.TotalLatencyMS, t.TotalScore} {
		fields = append(fields, store.HashFields[i], strconv.FormatInt(total, 10))
	}
	return fields
}

func minuteFields(day stats.Day) (fields []string) {
	for _, minute := range day.Detail.Minutes {
		n, row := int(minute.Start.Sub(day.Start)/time.Minute), countsRow(minute.Counts)
		fields = append(fields, store.MinuteField(n), store.MinuteValue(n, schema.Pack(row[:])))
	}
	return fields
}

func dayRow(day stats.Day) schema.Row {
	row := countsRow(day.Detail.Counts)
	row[schema.Millis] = day.TotalLatencyMS
	for _, b := range day.Detail.Latency {
		i := len(schema.Bounds)
		if b.UpTo > 0 {
			i, _ = slices.BinarySearch(schema.Bounds[:], b.UpTo.Seconds())
		}
		row[schema.FirstBucket(engine.StatusOK)+schema.Column(i)] += b.Calls // readers add up the statuses
	}
	return row
}

func countsRow(c stats.Counts) (row schema.Row) {
	copy(row[:], c.ByStatus[:])
	copy(row[schema.ReasonColumn(0):], c.ByReason[:])
	copy(row[schema.RefusalColumn(0):], c.Refused[:])
	row[schema.Shown], row[schema.Chosen] = c.Shown, c.Chosen
	row[schema.Compared], row[schema.Agreed] = c.Compared, c.Agreed
	row[schema.Credits], row[schema.Paused] = c.Credits, c.Paused
	t, b, chain := c.Tenant, c.Backup, c.Chained
	copy(row[schema.TenantAuth:], []int64{t.Auth, t.Quota, t.RateLimited, t.Blocked, t.BadRequest, t.Refused})
	copy(row[schema.BackupCalls:], []int64{b.Calls, b.OK, b.Empty, b.OffTopic})
	copy(row[schema.ChainAnswered:], []int64{chain.Answered, chain.Refused, chain.Failed, chain.Unaccepted, chain.Late})
	row[schema.Results] = c.Results
	row[schema.Empty] = c.Empty
	row[schema.Partial] = c.Partial
	row[schema.OffTopic] = c.OffTopic
	row[schema.Micros] = c.LatencyMicros
	row[schema.ScorePositive] = max(0, c.Score)
	row[schema.ScoreNegative] = max(0, -c.Score)
	return row
}
