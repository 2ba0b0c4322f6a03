package ledger

import (
	"fmt"
	"math"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
)

// A Plan is gate.Limits, which documents the fields.
type Plan struct {
	PerSecond          float64
	PerMinute, PerHour int64
	PerDay, PerMonth   int64
	RenewsOn           int
	Location           *time.Location
	BillsFailures      bool
}

// Check returns an error that names the field which makes no sense, or nil.
func (p Plan) Check() error {
	const slowest = 1.0 / (24 * 60 * 60)
	switch {
	case p.PerSecond < 0 || math.IsNaN(p.PerSecond) || math.IsInf(p.PerSecond, 0):
		return fmt.Errorf("PerSecond is %v; want a positive number, or 0 for no limit", p.PerSecond)
	case p.PerSecond > 0 && p.PerSecond < slowest:
		return fmt.Errorf("PerSecond is %v, less than one call a day; use PerMonth", p.PerSecond)
	case p.RenewsOn < 0 || p.RenewsOn > 31:
		return fmt.Errorf("RenewsOn is %d; want a day of the month, from 1 to 31", p.RenewsOn)
	case p.RenewsOn > 1 && p.PerMonth == 0:
		return fmt.Errorf("RenewsOn is %d, but there is no PerMonth to renew", p.RenewsOn)
	}
	for i, n := range []int64{p.PerMinute, p.PerHour, p.PerDay, p.PerMonth} {
		if n < 0 {
			field := []string{"PerMinute", "PerHour", "PerDay", "PerMonth"}[i]
			return fmt.Errorf("%s is %d; want a positive number, or 0 for no limit", field, n)
		}
	}
	return nil
}

// A Period is the time for which a quota lasts.
type Period string

// The periods. Their names are part of the stored format.
const (
	Day   Period = "day"
	Month Period = "month"
)

var periods = [...]Period{Day, Month}

// A calendar says when a quota is renewed.
type calendar struct {
	Period   Period `json:"period"`
	renewsOn int    // the day of the month, from 1
	zone     *time.Location
}

// bounds returns the start and the end of the period that holds now.
func (c calendar) bounds(now time.Time) (start, end time.Time) {
	days := store.Layout{Location: c.zone}
	if c.Period == Day {
		return days.Day(now), days.NextDay(now)
	}
	year, month, _ := now.In(c.zone).Date()
	renewal := func(month time.Month) time.Time {
		lastDay := time.Date(year, month+1, 0, 12, 0, 0, 0, time.UTC).Day()
		return days.Date(year, month, min(c.renewsOn, lastDay))
	}
	if now.Before(renewal(month)) {
		month--
	}
	return renewal(month), renewal(month + 1)
}
