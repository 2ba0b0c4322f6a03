package store_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

func TestKeys(t *testing.T) {
	got := store.DefaultLayout().Keys("brave", time.Date(2026, 6, 10, 23, 0, 0, 0, time.FixedZone("", -2*3600)))
	want := store.Keys{
		Hash:    "engine_stats:brave:2026-06-11",
		Detail:  "engine_stats_detail:{engine_stats:brave:2026-06-11}",
		Ledger:  "engine_stats_ledger:{engine_stats:brave:2026-06-11}",
		Minutes: "engine_stats_minutes:{engine_stats:brave:2026-06-11}",
	}
	if got != want {
		t.Errorf("got %+v", got)
	}
}

// These zones have skipped or repeated midnight, half an hour, two hours or a whole day.
func TestDaysTileTime(t *testing.T) {
	for zone := range strings.FieldsSeq("UTC Europe/Berlin America/Havana America/Sao_Paulo Asia/Beirut Asia/Amman Australia/Lord_Howe Antarctica/Troll Pacific/Apia") {
		l := store.DefaultLayout()
		var err error
		if l.Location, err = time.LoadLocation(zone); err != nil {
			t.Fatal(err)
		}
		for day := l.Day(time.Date(2010, 1, 1, 0, 0, 0, 0, time.UTC)); day.Year() < 2028; day = l.NextDay(day) {
			next := l.NextDay(day)
			date := day.Format(time.DateOnly)
			parsed, _ := l.ParseDay(date)
			if !next.After(day) || day.Add(-1).Day() == day.Day() || next.Add(-1).Format(time.DateOnly) != date ||
				!l.PreviousDay(next).Equal(day) || !parsed.Equal(day) || next.Sub(day) > store.MaxHours*time.Hour {
				t.Fatalf("%s: %v is followed by %v, and parses as %v", zone, day, next, parsed)
			}
		}
	}
}

func FuzzKeysRoundTrip(f *testing.F) {
	for _, seed := range []string{"brave", "a:2026-01-01", ":", "engine_stats:x:2026-02-30"} {
		f.Add(seed)
	}
	l, day := store.DefaultLayout(), time.Date(2026, 6, 10, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		if name, start, err := l.ParseKey(text); err == nil && l.Keys(name, start).Hash != text {
			t.Errorf("key %q parsed as %q, %v", text, name, start)
		}
		if name, start, err := l.ParseKey(l.Keys(text, day).Hash); schema.CheckName(text) == nil && (name != text || !start.Equal(day)) {
			t.Errorf("engine %q came back as %q, %v, %v", text, name, start, err)
		}
	})
}
