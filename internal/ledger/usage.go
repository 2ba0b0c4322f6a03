package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Usage is one quota, as an operator sees it.
type Usage struct {
	Account       string
	Period        Period
	Limit, Used   int64
	Restored      int64     // the part of Used that is from before Since
	Since, Resets time.Time // when counting began, and when the period ends

	samples []sample // the newest first
}

// A sample is what had been used at one time, in Unix ms.
type sample struct{ At, Used int64 }

// Usages returns the current quotas of each of the named engines, by HMGET: those
// of the account with the engine's name, and of the accounts that its calls have
// used. With no names it returns all, by HGETALL, and an account that no engine
// has used is under its own name.
func (b *Book) Usages(ctx context.Context, engines []string, now time.Time) (map[string][]Usage, error) {
	stored, err := b.read(ctx, accountsKey, fields(engines, "engine"))
	if err != nil {
		return nil, err
	}
	users := map[string][]string{} // the engines of each account
	for field, value := range stored {
		var uses map[string]int64
		if engine, ok := strings.CutPrefix(field, "engine:"); ok && json.Unmarshal([]byte(value), &uses) == nil {
			for account, until := range uses {
				if until > now.UnixMilli() {
					users[account] = append(users[account], engine)
				}
			}
		}
	}
	var accounts []string
	if len(engines) > 0 {
		for _, name := range engines {
			if !slices.Contains(users[name], name) {
				users[name] = append(users[name], name)
			}
		}
		accounts = slices.Collect(maps.Keys(users))
		if stored, err = b.read(ctx, accountsKey, fields(accounts, "account")); err != nil {
			return nil, err
		}
	}
	records, err := b.read(ctx, recordsKey, fields(accounts, string(Day), string(Month)))
	if err != nil {
		return nil, err
	}

	usages := map[string][]Usage{}
	for _, account := range named(stored, records) {
		if users[account] == nil {
			users[account] = []string{account}
		}
		for _, period := range periods {
			u := parseUsage(period, records[string(period)+":"+account], stored["account:"+account])
			if u.Account = account; now.Before(u.Resets) {
				for _, engine := range users[account] {
					usages[engine] = append(usages[engine], u)
				}
			}
		}
	}
	return usages, nil
}

// fields returns KIND:NAME for each name and kind.
func fields(names []string, kinds ...string) (all []string) {
	for _, name := range names {
		for _, kind := range kinds {
			all = append(all, kind+":"+name)
		}
	}
	return all
}

// named returns, in order, the accounts that have a field in the given hashes.
func named(hashes ...map[string]string) (accounts []string) {
	for _, hash := range hashes {
		for field := range hash {
			if kind, name, _ := strings.Cut(field, ":"); kind == "account" || slices.Contains(periods[:], Period(kind)) {
				accounts = append(accounts, name)
			}
		}
	}
	slices.Sort(accounts)
	return slices.Compact(accounts)
}

// read returns those of a hash's fields that exist, or all if it is given none.
func (b *Book) read(ctx context.Context, key int, fields []string) (map[string]string, error) {
	client, err := b.conn.Client(ctx)
	if err != nil {
		return nil, err
	}
	if len(fields) == 0 {
		return client.Do(ctx, client.B().Hgetall().Key(b.keys[key]).Build()).AsStrMap()
	}
	const batch = 2000 // fields in one command, so that none holds up the server
	found := map[string]string{}
	for some := range slices.Chunk(fields, batch) {
		values, err := client.Do(ctx, client.B().Hmget().Key(b.keys[key]).Field(some...).Build()).AsStrSlice()
		if err != nil {
			return nil, err
		}
		for i, value := range values {
			if value != "" {
				found[some[i]] = value
			}
		}
	}
	return found, nil
}

// parseUsage decodes a quota's record, or else the copy that its account has. If
// neither can be read, the period ended long ago.
func parseUsage(period Period, record, account string) Usage {
	type count struct {
		Limit                         int64 `json:",string"`
		Used, Restored, Since, Resets int64
		Samples                       []sample
	}
	var copies struct{ Day, Month count }
	_ = json.Unmarshal([]byte(account), &copies) // a damaged copy is mended by the next call
	q := copies.Day
	if period == Month {
		q = copies.Month
	}
	var r count
	if _, err := fmt.Sscan(record, &r.Limit, &r.Used, &r.Restored, &r.Since, &r.Resets); err == nil {
		if r.Since == q.Since {
			r.Samples = q.Samples
		}
		q = r
	}
	const year9999 = 253370764800000 // JSON can hold no later time
	if min(q.Limit, q.Used, q.Restored, q.Since, q.Resets) < 0 || max(q.Since, q.Resets) > year9999 {
		return Usage{}
	}
	return Usage{"", period, q.Limit, q.Used, q.Restored, time.UnixMilli(q.Since), time.UnixMilli(q.Resets), q.Samples}
}

// RunsOut returns when the last credit will be used, at the period's pace or the
// recent one, whichever is sooner. It is zero if that has happened, or would be
// after Resets.
func (u *Usage) RunsOut(now time.Time) time.Time {
	pace := max(u.periodPace(now), u.recentPace(now))
	lasts := float64(u.Limit-u.Used) / cmp.Or(pace, -1)
	if u.Used >= u.Limit || lasts <= 0 || lasts >= float64(u.Resets.Sub(now)) {
		return time.Time{}
	}
	return now.Add(time.Duration(lasts)).Truncate(time.Second)
}

// periodPace returns the mean credits a nanosecond since counting began. A month's
// is taken over whole days, and a day's over whole hours, so that neither the first
// few calls nor a nightly batch pass for a steady flow.
func (u *Usage) periodPace(now time.Time) float64 {
	unit := time.Hour
	if u.Period == Month {
		unit *= 24
	}
	return float64(u.Used-u.Restored) / float64(max(now.Sub(u.Since)-1, 0).Truncate(unit)+unit)
}

// recentPace returns the credits a nanosecond of a flow that is still going on, or
// 0. A flow is extrapolated by at most a day, and only once it has used a twelfth
// of what is left. Its pace is the least over any span from a few minutes to that
// long, so a batch that has ended has none.
func (u *Usage) recentPace(now time.Time) (pace float64) {
	const (
		reach, furthest = 12, 24 * time.Hour
		shortest        = 2 * time.Minute  // of the spans, unless the count is younger
		youngest        = 10 * time.Second // of counts
	)
	left, spans := float64(u.Limit-u.Used), 0
	for i, s := range u.samples {
		span, used := now.Sub(time.UnixMilli(s.At)), float64(u.Used-s.Used)
		if span < shortest && (i < len(u.samples)-1 || span < youngest) {
			continue
		}
		if spans++; spans == 1 || used/float64(span) < pace {
			pace = used / float64(span)
		}
		if pace*float64(furthest) < left {
			break
		}
		if used*reach >= left {
			return pace
		}
	}
	return 0
}
