package follower_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/follower"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

func TestDayEndsAtItsLastPoint(t *testing.T) {
	f := startFleet(t)
	s, to := newSource(clock(0, 9, 0)), f.follower()
	f.send(to, s.ok(5).collect(clock(0, 23, 59)))
	f.send(to, s.ok(2).collect(clock(1, 0, 0)))
	f.send(f.follower(), s.ok(4).collect(clock(1, 23, 59)))
	// One batch may hold several days, in any order.
	second := s.ok(1).collect(clock(2, 23, 59))
	f.send(to, s.ok(8).collect(clock(3, 0, 0)), second)
	f.wantCalls(5, 6, 1, 8)
}

func TestLatePointCountsTowardsTheNextDay(t *testing.T) {
	f := startFleet(t)
	s := newSource(clock(0, 9, 0))
	f.send(f.follower(), s.ok(5).collect(clock(0, 23, 58)))

	// The last collection straddles midnight, and its later half overtakes.
	s.ok(2)
	f.send(f.follower(), s.collect(clock(1, 0, 0))[schema.NumStatuses:])
	f.send(f.follower(), s.collect(clock(0, 23, 59))[:schema.NumStatuses])
	f.wantCalls(5, 2)
}

func TestStreamThatBeganYesterdayCountsFromZero(t *testing.T) {
	f := startFleet(t)
	f.send(f.follower(), newSource(clock(0, 23, 59)).ok(5).collect(clock(1, 0, 0)))
	f.wantCalls(0, 5)
}

func TestOldStreamCountsFromItsFirstPoint(t *testing.T) {
	f := startFleet(t)
	s := newSource(clock(-30, 0, 0))
	first := s.ok(1000).collect(clock(0, 9, 0))
	f.wantUncertain(f.send(f.follower(), first))
	f.wantCalls(0)

	// The first error brings a histogram that claims to be as old as the rest.
	f.send(f.follower(), s.ok(2).search(engine.StatusError, 1).collect(clock(0, 9, 1)))
	f.send(f.follower(), first)
	f.send(f.follower(), s.ok(4).collect(clock(1, 0, 0)))
	f.wantCalls(3, 4)
}

func TestEngineAddedToAFollowedAppCountsFromZero(t *testing.T) {
	f := startFleet(t)
	first, added := newSource(clock(0, 9, 0)), newSource(clock(0, 9, 0))
	first.Engine = "first"
	for day := range 7 {
		f.send(f.follower(), first.ok(1).collect(clock(day, 9, 1)))
	}
	f.send(f.follower(), added.ok(5).collect(clock(6, 9, 2)))
	f.wantCalls(0, 0, 0, 0, 0, 0, 5)
}

func TestSilentStreamResumesWhileItsLedgerLasts(t *testing.T) {
	f := startFleet(t)
	s := newSource(clock(0, 9, 0))
	f.send(f.follower(), s.ok(5).collect(clock(0, 9, 1)))
	f.send(f.follower(), s.ok(2).collect(clock(3, 9, 0)))
	f.wantCalls(5, 0, 0, 2)

	// After a longer silence, nothing says how much was counted.
	f.expire(s)
	f.wantUncertain(f.send(f.follower(), s.ok(100).collect(clock(8, 9, 0))))
	f.send(f.follower(), s.ok(1).collect(clock(8, 9, 1)))
	f.wantCalls(5, 0, 0, 2, 0, 0, 0, 0, 1)
}

func TestNothingCountsUntilEveryCounterHasArrived(t *testing.T) {
	f := startFleet(t)
	points := newSource(clock(0, 9, 0)).ok(5).collect(clock(0, 9, 1))
	held := f.send(f.follower(), points[4:]).Held
	if len(held) != 1 || held[0].Engine != "brave" || !strings.Contains(held[0].Why, "of search.engine.calls;") {
		t.Errorf("held %v, want the calls of brave", held)
	}
	f.wantCalls(0)

	if held := f.send(f.follower(), points[:4]).Held; len(held) > 0 {
		t.Errorf("held %v after the rest arrived", held)
	}
	f.wantCalls(5)
}

func TestBrokenConnectionCountsOnce(t *testing.T) {
	f := startFleet(t)
	proxy := valkeytest.StartProxy(t, f.server.Addr)
	s, to := newSource(clock(0, 9, 0)), follower.New(connect(t, proxy.Addr))
	for day, fault := range []valkeytest.Fault{valkeytest.DropReply, valkeytest.Cut, valkeytest.Delay} {
		for minute := range 2 { // the first strikes a seal, and the second a write
			points := s.ok(1).collect(clock(day, 10, minute))
			proxy.Set(fault)
			if _, err := f.try(to, points); err == nil || errors.Is(err, store.ErrBadKey) {
				t.Fatalf("got %v, want an error that invites a retry", err)
			}
			f.send(to, points)
		}
	}
	proxy.DeliverLate()
	f.wantCalls(2, 2, 2)
}

func TestBadKeyBlocksOnlyItsEngine(t *testing.T) {
	f := startFleet(t)
	wrongType, damaged := newSource(clock(0, 9, 0)), newSource(clock(0, 9, 0))
	wrongType.Engine, damaged.Engine = "wrong type", "damaged"
	f.server.Do("SET", f.store.Keys(wrongType.Engine, clock(0, 0, 0)).Hash, "text")
	f.server.Do("HSET", f.store.Keys(damaged.Engine, clock(0, 0, 0)).Ledger, "b:w", "text")

	for _, bad := range []*source{wrongType, damaged} {
		points := slices.Concat(bad.ok(1).collect(clock(0, 9, 1)), newSource(clock(0, 23, 59)).ok(5).collect(clock(1, 0, 0)))
		if _, err := f.try(f.follower(), points); !errors.Is(err, store.ErrBadKey) || !strings.Contains(err.Error(), bad.Engine) {
			t.Errorf("got %v, want a bad key of %q", err, bad.Engine)
		}
		f.wantCalls(0, 5)
	}
}

func TestBatchRefusesBadPoints(t *testing.T) {
	now, id := clock(0, 9, 0), store.Stream{Writer: "w", Engine: "brave"}
	for name, c := range map[string]struct {
		series
		want error
	}{
		"no engine":       {series{store.Stream{Writer: "w"}, now, now, 0, []int64{1}}, follower.ErrName},
		"brace in engine": {series{store.Stream{Writer: "w", Engine: "a}"}, now, now, 0, []int64{1}}, follower.ErrName},
		"long writer":     {series{store.Stream{Writer: strings.Repeat("w", 129), Engine: "e"}, now, now, 0, []int64{1}}, follower.ErrName},
		"long ago":        {series{id, clock(-9, 0, 0), clock(-2, 8, 59), 0, []int64{1}}, follower.ErrTime},
		"far ahead":       {series{id, now, clock(0, 10, 1), 0, []int64{1}}, follower.ErrTime},
		"no start":        {series{id, time.Unix(0, 0), now, 0, []int64{1}}, follower.ErrTime},
		"start after end": {series{id, clock(1, 0, 0), now, 0, []int64{1}}, follower.ErrTime},
		"negative":        {series{id, now, now, 0, []int64{-1}}, follower.ErrValue},
	} {
		b := follower.New(store.Store{Layout: store.DefaultLayout()}).NewBatch(now)
		if err := b.Add(c.Stream, c.began, c.at, c.first, c.values...); !errors.Is(err, c.want) || !b.Empty() {
			t.Errorf("%s: got %v, want %v and an empty batch", name, err, c.want)
		}
	}
}

func TestCallsGoToTheMinuteAndHourOfTheirPoint(t *testing.T) {
	f := startFleet(t)
	s, to := newSource(clock(0, 9, 0)), f.follower()
	f.send(to, s.ok(5).collect(clock(0, 9, 59)))
	// A queue that drains brings several exports at once.
	second, third := s.ok(2).collect(clock(0, 11, 0)), s.search(engine.StatusError, 3).collect(clock(0, 11, 2))
	f.send(to, third, second)

	detail, minutes := f.read(f.keys().Detail), f.read(f.keys().Minutes)
	for hour, want := range map[int]int64{9: 5, 10: 0, 11: 5} {
		if row := schema.RowOf(detail[store.HourField(hour)]); row.Calls() != want {
			t.Errorf("hour %d has %d calls, want %d", hour, row.Calls(), want)
		}
	}
	for minute, want := range map[int][2]int64{9*60 + 59: {5, 0}, 11 * 60: {2, 0}, 11*60 + 1: {0, 0}, 11*60 + 2: {3, 3}} {
		_, packed, _ := store.ParseMinute(minutes[store.MinuteField(minute)])
		if row := schema.RowOf(packed); [2]int64{row.Calls(), row[networkFailures]} != want {
			t.Errorf("minute %d has %q, want %v calls and network failures", minute, packed, want)
		}
	}
}

func TestOptionalSeriesCountsInFullIfItAppearsLater(t *testing.T) {
	for name, later := range map[string]time.Duration{"a minute later": time.Minute, "at once": time.Millisecond, "the next day": 24 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			f := startFleet(t)
			s, at := newSource(clock(-30, 0, 0)), clock(0, 9, 0)
			f.send(f.follower(), s.ok(1000).collect(at))
			f.wantCertain(f.send(f.follower(), s.search(engine.StatusError, 3).collect(at.Add(later))))
			for _, c := range optional {
				if got := f.day("brave", 0)[c] + f.day("brave", 1)[c]; got != 3 {
					t.Errorf("column %d has %d, want 3", c, got)
				}
			}
		})
	}
}

func TestOptionalSeriesOfAnOldStreamCountsFromItsFirstExport(t *testing.T) {
	f := startFleet(t)
	s := newSource(clock(-30, 0, 0))
	first := s.search(engine.StatusError, 1000).collect(clock(0, 9, 0))
	last := len(first) - 1
	first[last].at = first[last].at.Add(time.Millisecond) // instruments are read one by one
	f.send(f.follower(), first[:last])
	f.send(f.follower(), first[last:])
	f.send(f.follower(), s.search(engine.StatusError, 2).collect(clock(0, 9, 1)))
	if got := f.day("brave", 0)[networkFailures]; got != 2 {
		t.Errorf("stored %d network failures, want 2", got)
	}
}

func TestCallsAfterAResetAddUpInAnyOrder(t *testing.T) {
	s := newSource(clock(0, 9, 0))
	exports := [][]series{
		s.ok(80).collect(clock(0, 9, 1)), s.ok(20).collect(clock(0, 9, 2)),
		s.reset(clock(0, 9, 2)).ok(40).collect(clock(0, 9, 3)),
		s.reset(clock(0, 9, 4)).ok(500).collect(clock(0, 9, 5)),
	}
	tomorrow := s.ok(1).collect(clock(1, 0, 0))
	f := startFleet(t)
	for _, order := range [][]int{{0, 1, 2, 3}, {3, 2, 1, 0}, {0, 2, 1, 3, 1, 2}, {0, 3, 2, 1}} {
		f.server.Do("FLUSHALL")
		for _, i := range order {
			f.wantCertain(f.send(f.follower(), exports[i]))
		}
		f.send(f.follower(), tomorrow)
		f.wantCalls(640, 1)
	}
}

func TestPointOvertakenByTooManyResetsIsReported(t *testing.T) {
	f := startFleet(t)
	s, to := newSource(clock(0, 9, 0)), f.follower()
	first := s.ok(1).collect(clock(0, 9, 1))
	f.send(to, first)
	for minute := 1; minute <= 3; minute++ {
		f.send(to, s.reset(clock(0, 9, minute)).ok(1).collect(clock(0, 9, minute+1)))
	}
	f.wantUncertain(f.send(to, first))
	f.wantCalls(4)
}

func TestUnsteadyStartTimeIsNoReset(t *testing.T) {
	for name, start := range map[string]func(at time.Time) time.Time{
		"drifting":        func(at time.Time) time.Time { return at.Add(-5 * time.Minute) },
		"the point's own": func(at time.Time) time.Time { return at },
	} {
		t.Run(name, func(t *testing.T) {
			f := startFleet(t)
			s, to := newSource(time.Time{}), f.follower()
			for minute := range 10 {
				s.began = start(clock(0, 9, minute))
				f.send(to, s.ok(int64(minute%2)).collect(clock(0, 9, minute)))
			}
			f.wantCalls(5)
		})
	}
}

func TestCallsThatMoveToAnotherBucketAreNotNew(t *testing.T) {
	f := startFleet(t)
	s, to := newSource(clock(0, 9, 0)), f.follower()
	f.send(to, s.ok(5).collect(clock(0, 9, 1)))
	rescaled := s.ok(3).collect(clock(0, 9, 2))
	slices.Reverse(rescaled[schema.NumCounts].values)
	f.send(to, rescaled)
	f.wantCalls(8)
}

func TestChangeOfTimeZoneKeepsCallsOnTheirDate(t *testing.T) {
	f := startFleet(t)
	s := newSource(clock(0, 9, 0))
	f.send(f.follower(), s.ok(5).collect(clock(0, 9, 1)))
	for i, offset := range []int{2 * 60 * 60, -2 * 60 * 60} {
		moved := f.store
		moved.Location = time.FixedZone("", offset)
		f.send(follower.New(moved), s.ok(1).collect(clock(0, 9, 2+i)))
	}
	f.wantCalls(7, 0)
}

func TestWorkersThatShareAWriterIDAreReported(t *testing.T) {
	f := startFleet(t)
	at := clock(0, 9, 1)
	for name, c := range map[string]struct {
		calls        int64
		start, later time.Duration // of the second worker, relative to the first
	}{
		"forked, and has fewer calls":           {50, 0, 5 * time.Millisecond},
		"forked, has more, and was overtaken":   {200, 0, -5 * time.Millisecond},
		"has its own start, and fewer calls":    {50, 5 * time.Millisecond, time.Second},
		"has its own start, and more calls too": {200, 5 * time.Millisecond, time.Second},
	} {
		f.server.Do("FLUSHALL")
		f.wantCertain(f.send(f.follower(), newSource(clock(0, 9, 0)).ok(100).collect(at)))
		report := f.send(f.follower(), newSource(clock(0, 9, 0).Add(c.start)).ok(c.calls).collect(at.Add(c.later)))
		if len(report.Uncertain) != 1 || !strings.Contains(report.Uncertain[0].Why, "share this search.writer.id") {
			t.Errorf("a second worker that %s: got %+v", name, report)
		}
	}
}

func TestCreditsOfDaysThatWereStoredWithoutThemDoNotLandOnToday(t *testing.T) {
	for began, want := range map[int]int64{0: 2, 1: 202} {
		f := fleet{T: t, server: valkeytest.Start(t)}
		f.store = connect(t, f.server.Addr)
		s := newSource(clock(began, 8, 0))
		f.send(f.follower(), s.ok(100).collect(clock(began, 8, 1)))
		f.send(f.follower(), s.ok(100).collect(clock(1, 9, 0)))

		// Release 2 stored the same base, but for one bit.
		ledger := f.store.Keys("brave", clock(1, 0, 0)).Ledger
		base := f.read(ledger)["b:w"]
		f.server.Do("HSET", ledger, "b:w", strings.Replace(base, "|180007fff|", "|100007fff|", 1))
		f.expire(s)

		for minute, credits := range []int64{200, 202} {
			at := clock(1, 9, 1+minute)
			report := f.send(f.follower(), s.collect(at), []series{{s.Stream, s.began, at, schema.Credits, []int64{credits}}})
			if uncertain := len(report.Uncertain) > 0; uncertain != (began == 0 && minute == 0) {
				t.Errorf("began on day %d: export %d got %+v", began, minute, report)
			}
		}
		if got := f.day("brave", 1)[schema.Credits]; got != want {
			t.Errorf("began on day %d: day 1 has %d credits, want %d", began, got, want)
		}
	}
}
