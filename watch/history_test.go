package watch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/valkey-io/valkey-go"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

var noon = time.Date(2026, 6, 10, 12, 0, 0, 0, time.UTC)

// A database is a server whose stats a test writes at any time that it likes.
type database struct {
	*stats.Reader
	t       *testing.T
	server  *miniredis.Miniredis
	client  valkey.Client
	days    map[string]*stats.Day // by key
	queries []stats.Query
}

func newDatabase(t *testing.T) *database {
	server := miniredis.RunT(t)
	reader, err := stats.NewReader(stats.WithURL(server.Addr()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(reader.Close)
	return &database{Reader: reader, t: t, server: server, client: valkeytest.Client(t, server.Addr()), days: map[string]*stats.Day{}}
}

func (db *database) Read(ctx context.Context, q stats.Query) (stats.Result, error) {
	db.queries = append(db.queries, q)
	return db.Reader.Read(ctx, q)
}

// call stores one call that was made at a time. Release 1 stores no minute.
func (db *database) call(name string, at time.Time, withMinute bool) {
	layout := store.DefaultLayout()
	key := layout.Keys(name, at).Hash
	if db.days[key] == nil {
		db.days[key] = &stats.Day{Engine: name, Start: layout.Day(at), Detail: new(stats.Detail)}
	}
	day, one := db.days[key], stats.Counts{Results: 3}
	one.ByStatus[engine.StatusOK] = 1
	day.Queries++
	addAt(day.Detail, at, &one, withMinute)
	if err := seed.Write(db.t.Context(), db.client, layout, []stats.Day{*day}); err != nil {
		db.t.Fatal(err)
	}
}

// addAt adds c to a day, its hour and, if asked, its minute.
func addAt(d *stats.Detail, at time.Time, c *stats.Counts, withMinute bool) {
	d.Add(c)
	entry(&d.Hours, stats.Hour{Start: at.Truncate(time.Hour)}, func(h stats.Hour) time.Time { return h.Start }).Add(c)
	if withMinute {
		entry(&d.Minutes, stats.Minute{Start: at.Truncate(time.Minute)}, func(m stats.Minute) time.Time { return m.Start }).Add(c)
	}
}

func entry[T any](items *[]T, fresh T, start func(T) time.Time) *T {
	i, found := slices.BinarySearchFunc(*items, fresh, func(a, b T) int { return start(a).Compare(start(b)) })
	if !found {
		*items = slices.Insert(*items, i, fresh)
	}
	return &(*items)[i]
}

func (db *database) flush() {
	db.server.FlushAll()
	clear(db.days)
}

func (db *database) refresh(h *history, now time.Time) []stats.Day {
	db.t.Helper()
	if err := h.update(db.t.Context(), now); err != nil {
		db.t.Fatal(err)
	}
	return newSnapshot(h, nil, now).Days
}

// describe leaves out the minutes that the ring may have lost, which a history drops later.
func describe(days []stats.Day, now time.Time) (lines []string) {
	for _, d := range days {
		minutes := slices.DeleteFunc(slices.Clone(d.Detail.Minutes), func(m stats.Minute) bool { return now.Sub(m.Start) >= 3*time.Hour })
		lines = append(lines, fmt.Sprintln(d.Engine, d.Start, d.Totals, d.Detail.Counts, d.Detail.Hours, minutes))
	}
	return lines
}

func TestHistoryEqualsAFullReadWhateverWasWritten(t *testing.T) {
	for n := range uint64(2) {
		rng, db := rand.New(rand.NewPCG(n, 1)), newDatabase(t)
		h, now := &history{reader: db}, noon.Add(8*time.Hour+30*time.Minute)
		var held []stats.Day
		var heldAs []string
		for step := range 100 { // past midnight, and a whole turn of the ring of minutes
			now = now.Add(time.Duration(rng.Int64N(int64(5 * time.Minute))))
			for range rng.IntN(4) {
				late := []time.Duration{0, 0, 20 * time.Second, 70 * time.Second, 4 * time.Minute, 90 * time.Minute}[rng.IntN(6)]
				name := fmt.Sprint("e", rng.IntN(2+step/30))
				db.call(name, now.Add(-late), rng.IntN(8) > 0)
				db.call(name, now, true)
				if late > 0 && now.Add(-late).Day() != now.Day() {
					db.call(name, now, false) // what else would show that yesterday has changed
				}
			}
			if step == 20 {
				db.flush()
			}

			got := db.refresh(h, now)
			want, err := db.Reader.Read(t.Context(), stats.Query{Last: now, Days: quality.HistoryDays, HourDays: quality.HourDays})
			if err != nil || !slices.Equal(describe(got, now), describe(want.Days, now)) {
				t.Fatalf("seed %d, step %d at %v: %v\ngot  %v\nwant %v", n, step, now, err, describe(got, now), describe(want.Days, now))
			}
			if !slices.Equal(describe(held, noon), heldAs) {
				t.Fatalf("seed %d, step %d changed the days that it had handed out", n, step)
			}
			held, heldAs = got, describe(got, noon)
		}
	}
}

func TestRefreshReadsOnlyTheLatestMinutes(t *testing.T) {
	db := newDatabase(t)
	h, names := &history{reader: db}, []string{"a", "b", "c"}
	for now := noon; now.Before(noon.Add(3 * time.Minute)); now = now.Add(5 * time.Second) {
		for _, name := range names {
			db.call(name, now.Add(-5*time.Second), true)
		}
		db.queries = nil
		db.refresh(h, now)
		if now.Equal(noon) {
			continue
		}
		latest := stats.Query{Last: now, Days: 1, HourDays: 2, Since: now.Add(-5*time.Second - overlap)}
		if !reflect.DeepEqual(db.queries, []stats.Query{latest}) {
			t.Fatalf("at %v, read %+v", now, db.queries)
		}
	}
}

func TestEditOfAnOldDayAndAMendedKeyShowWithinTheHour(t *testing.T) {
	db := newDatabase(t)
	h := &history{reader: db}
	for i := range 10 {
		db.call(fmt.Sprint("e", i), noon, true)
	}
	broken := store.DefaultLayout().Keys("e3", noon.AddDate(0, 0, -9)).Hash
	db.server.HSet(broken, "queries", "many")
	db.server.HSet("engine_stats:notes", "a", "b")
	db.refresh(h, noon)
	if problems := h.problems; len(problems) != 2 {
		t.Fatalf("problems = %v", problems)
	}

	db.server.HSet(broken, "queries", "7")
	db.server.Del("engine_stats:notes")
	db.call("e0", noon, true)
	for now := noon.Add(5 * time.Minute); !now.After(noon.Add(reloadBusy)); now = now.Add(5 * time.Minute) {
		db.refresh(h, now)
	}
	if days, problems := newSnapshot(h, nil, noon).Days, h.problems; len(days) != 11 || len(problems) > 0 {
		t.Errorf("%d days, want 11; problems: %v", len(days), problems)
	}
}
