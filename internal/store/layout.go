// Package store is the format of the stats in Valkey: the keys, their fields,
// and the script that writes them. docs/storage.md describes it.
package store

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// The detail key's fields, and the version that this release writes.
const (
	VersionField = "v"
	Version      = "1"
	DayField     = "day"
)

// MaxHours is the number of hours in the longest day, when clocks go back.
const MaxHours = 26

// HourField returns the detail key's field for the n'th hour since the day's start.
func HourField(n int) string { return "h" + strconv.Itoa(n) }

// LedgerTTL is how long a ledger outlives its last change. A writer repeats only today's
// and yesterday's totals, so its mark is there for as long as it does.
const LedgerTTL = 96 * time.Hour

// ResendEvery is how often unchanged totals are sent again, and so how long a
// failover or an empty restart can go unhealed.
const ResendEvery = time.Minute

// A Layout says where stats are kept, for how long, and when a day ends.
type Layout struct {
	Prefix   string
	TTL      time.Duration
	Location *time.Location
}

// DefaultLayout matches the keys of SlopSearX, whose daily hash this format extends.
func DefaultLayout() Layout {
	return Layout{Prefix: "engine_stats", TTL: 90 * 24 * time.Hour, Location: time.UTC}
}

// Check reports what is wrong with the layout.
func (l Layout) Check() error {
	if err := schema.CheckName(l.BarePrefix()); err != nil {
		return fmt.Errorf("key prefix %w", err)
	}
	if l.TTL < time.Second {
		return fmt.Errorf("TTL %v is less than a second", l.TTL)
	}
	if l.Location == nil {
		return errors.New("time zone is nil")
	}
	return nil
}

// BarePrefix returns the prefix without the trailing colon that people often type.
func (l Layout) BarePrefix() string { return strings.TrimSuffix(l.Prefix, ":") }

// KeyPrefix returns what the key of every daily hash starts with.
func (l Layout) KeyPrefix() string { return l.BarePrefix() + ":" }

// GatePrefix returns what the gate's keys start with. They share a cluster slot, and
// do not match the pattern PREFIX:* of the daily hashes.
func (l Layout) GatePrefix() string { return l.BarePrefix() + "_gate:{" + l.BarePrefix() + "}:" }

// Keys are the keys of one engine and day. They share a cluster slot.
type Keys struct{ Hash, Detail, Ledger, Minutes string }

// Keys returns an engine's keys for the day that holds t.
func (l Layout) Keys(engine string, t time.Time) Keys {
	hash := l.KeyPrefix() + engine + ":" + t.In(l.Location).Format(time.DateOnly)
	sibling := func(kind string) string { return l.BarePrefix() + kind + ":{" + hash + "}" }
	return Keys{Hash: hash, Detail: sibling("_detail"), Ledger: sibling("_ledger"), Minutes: sibling("_minutes")}
}

// ParseKey returns the engine and the day's start that a daily hash's key names.
func (l Layout) ParseKey(key string) (engine string, day time.Time, err error) {
	rest, ok := strings.CutPrefix(key, l.KeyPrefix())
	i := strings.LastIndexByte(rest, ':')
	if !ok || i < 1 {
		return "", day, fmt.Errorf("key is not %sENGINE:YYYY-MM-DD", l.KeyPrefix())
	}
	day, err = l.ParseDay(rest[i+1:])
	return rest[:i], day, err
}

// ParseDay returns the start of a date written as YYYY-MM-DD.
func (l Layout) ParseDay(date string) (time.Time, error) {
	t, err := time.Parse(time.DateOnly, date)
	if err != nil {
		return t, fmt.Errorf("%.32q is not a date of the form YYYY-MM-DD", date)
	}
	return l.Date(t.Date()), nil
}

// Date returns the first instant of a date, which is normalized as by [time.Date].
func (l Layout) Date(year int, month time.Month, day int) time.Time {
	return l.Day(time.Date(year, month, day, 12, 0, 0, 0, l.Location)) // clocks can skip midnight, but not noon
}

// Day returns the first instant of the day that holds t.
func (l Layout) Day(t time.Time) time.Time {
	y, m, d := t.In(l.Location).Date()
	start := time.Date(y, m, d, 0, 0, 0, 0, l.Location)
	if start.Day() != d { // the clocks skipped midnight
		_, start = start.ZoneBounds()
	} else if before := start.Add(-1); before.Day() == d { // they passed it twice
		_, first := before.Zone()
		_, second := start.Zone()
		start = start.Add(time.Duration(second-first) * time.Second)
	}
	return start
}

// NextDay returns the start of the day after the one that holds t.
func (l Layout) NextDay(t time.Time) time.Time { return l.Day(l.Day(t).Add(MaxHours * time.Hour)) }

// PreviousDay returns the start of the day before the one that holds t.
func (l Layout) PreviousDay(t time.Time) time.Time { return l.Day(l.Day(t).Add(-1)) }
