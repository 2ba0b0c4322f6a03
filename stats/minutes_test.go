package stats_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/stats"
)

func TestMinutesAreThoseOfTheLastThreeHours(t *testing.T) {
	db := miniredis.RunT(t)
	for _, at := range []string{"10 19:30", "10 21:59", "10 22:00", "10 23:59", "11 00:00", "11 00:59", "11 01:00", "11 01:01", "11 01:02"} {
		when := must(time.Parse("2006-01-02 15:04", "2026-06-"+at))
		keys, n := store.DefaultLayout().Keys("e", when), 60*when.Hour()+when.Minute()
		db.HSet(keys.Detail, "v", "1", "day", "0:9", store.HourField(when.Hour()), "0:1")
		db.HSet(keys.Minutes, store.MinuteField(n), store.MinuteValue(n, "226:1"))
	}
	r, now := newReader(t, db.Addr()), june10.Add(25*time.Hour+30*time.Second)

	for want, q := range map[string]stats.Query{
		"19h 21h 22h 23h 22:00 23:59 00h 01h 00:00 00:59 01:00 01:01": {HourDays: 2},
		"00h 01h 00:00 00:59 01:00 01:01":                             {HourDays: 1},
		"00h 01h 00:59 01:00 01:01":                                   {HourDays: 2, Since: now.Add(-time.Minute)},
		"01h 01:00 01:01":                                             {HourDays: 2, Since: now.Add(-30 * time.Second)},
		"":                                                            {},
	} {
		q.Last, q.Days = now, 2
		var got []string
		for _, d := range read(t, r, q).Days {
			for _, h := range d.Detail.Hours {
				got = append(got, h.Start.Format("15h"))
			}
			for _, m := range d.Detail.Minutes {
				got = append(got, m.Start.Format("15:04"))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v gives %s, want %s", q, got, want)
		}
	}
}

func TestDamagedMinutesLeaveTheRestOfTheDay(t *testing.T) {
	db, keys := miniredis.RunT(t), store.DefaultLayout().Keys("e", noon)
	db.HSet(keys.Detail, "v", "1", "day", "0:1", "h11", "0:1")
	db.HSet(keys.Minutes, store.MinuteField(719), "0:1")
	result := read(t, newReader(t, db.Addr()), stats.Query{Last: noon, HourDays: 1})
	if len(result.Days) != 1 || len(result.Days[0].Detail.Hours) != 1 || !strings.Contains(fmt.Sprint(result.Problems), keys.Minutes) {
		t.Errorf("got %+v", result)
	}
}
