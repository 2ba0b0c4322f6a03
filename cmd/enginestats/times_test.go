package main

import (
	"strings"
	"testing"
	"time"
)

func FuzzDayIsNeverInTheFutureOrIsRefusedByName(f *testing.F) {
	f.Add("20270102", "europe/berlin")
	f.Add("2027-01-04T23:59:00Z", "+05:30")
	f.Add("yesterday", "utc-12")
	f.Fuzz(func(t *testing.T, dayText, zoneText string) {
		zone, err := parseZone(zoneText)
		if err != nil {
			if !strings.Contains(err.Error(), "--timezone") {
				t.Fatalf("the error does not name the flag: %v", err)
			}
			zone = time.UTC
		}
		now := time.Date(2027, 1, 4, 12, 0, 0, 0, zone)
		day, err := parseDay(dayText, now)
		if day.After(now) || day.Location() != zone || err != nil && !strings.Contains(err.Error(), "--day") {
			t.Fatalf("%q in %v gives %v, %v", dayText, zone, day, err)
		}
	})
}
