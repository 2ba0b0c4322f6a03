package follower_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/follower"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// eachFollower runs a test with a Follower that stays up, and with one that
// restarts before every request.
func eachFollower(t *testing.T, test func(f fleet, to func() *follower.Follower)) {
	t.Run("running", func(t *testing.T) {
		f := startFleet(t)
		to := f.follower()
		test(f, func() *follower.Follower { return to })
	})
	t.Run("restarted", func(t *testing.T) {
		f := startFleet(t)
		test(f, f.follower)
	})
}

func TestJobsAfterALostLedgerCountInFull(t *testing.T) {
	eachFollower(t, func(f fleet, to func() *follower.Follower) {
		var exports [][]series
		lost := 0
		for job := range 20 {
			if job == 10 {
				f.evict(f.keys().Ledger)
			}
			s := newSource(clock(0, 9, job))
			s.Writer = strconv.Itoa(job)
			exports = append(exports, s.ok(100).collect(clock(0, 9, job+1)))
			report := f.send(to(), exports[job])
			f.wantCertain(report)
			lost += len(report.Lost)
		}
		f.send(to(), exports...) // repeated, as by a gateway
		f.wantCalls(2000)
		if lost != 1 {
			f.Errorf("the loss was reported %d times, want once", lost)
		}
	})
}

func TestLivingWriterLosesNothingWithTheLedgerOfEndedOnes(t *testing.T) {
	eachFollower(t, func(f fleet, to func() *follower.Follower) {
		living, ended := newSource(clock(0, 1, 0)), newSource(clock(0, 8, 59))
		ended.Writer = "ended"
		f.send(to(), living.ok(10).collect(clock(0, 9, 0)), ended.ok(1000).collect(clock(0, 9, 0)))
		f.send(f.follower(), living.ok(10).collect(clock(0, 9, 1))) // through a peer
		f.evict(f.keys().Ledger)
		for minute := 2; minute < 4; minute++ {
			f.wantCertain(f.send(to(), living.ok(10).collect(clock(0, 9, minute))))
		}
		f.wantCalls(1040)
	})
}

func TestYesterdaysCallsDoNotMoveToTodayWhenItsKeysAreLost(t *testing.T) {
	eachFollower(t, func(f fleet, to func() *follower.Follower) {
		s := newSource(clock(0, 9, 0))
		f.send(to(), s.ok(5000).collect(clock(0, 23, 59)))
		f.evict(f.keys().Hash, f.keys().Detail, f.keys().Ledger)
		f.wantCertain(f.send(to(), s.ok(2000).collect(clock(1, 9, 0))))
		f.wantCalls(0, 2000)
	})
}

func TestWriterOfWhichNothingIsLeftCountsFromItsNextExport(t *testing.T) {
	f := startFleet(t)
	s := newSource(clock(0, 9, 0))
	f.send(f.follower(), s.ok(5000).collect(clock(0, 23, 59)))
	f.server.Do("FLUSHALL")
	f.wantUncertain(f.send(f.follower(), s.ok(10).collect(clock(1, 0, 10))))
	f.wantCertain(f.send(f.follower(), s.ok(2000).collect(clock(1, 9, 0))))
	f.wantCalls(0, 2000)
}

func TestWriterThatYesterdaysWholeLedgerLacksCountsInFull(t *testing.T) {
	f := startFleet(t)
	heard, unheard := newSource(clock(0, 9, 0)), newSource(clock(0, 22, 0))
	heard.Writer = "heard"
	f.send(f.follower(), heard.ok(1).collect(clock(0, 9, 1)))
	f.wantCertain(f.send(f.follower(), unheard.ok(50).collect(clock(1, 1, 0))))
	f.wantCalls(1, 50)
}

func TestLossOfLedgerAndCheckpointIsReportedAndDoublesNothing(t *testing.T) {
	for name, c := range map[string]struct{ endedCalls, want int64 }{
		"alone, so that the day's total tells": {0, 111},
		"beside a writer that has ended":       {1000, 1101},
	} {
		t.Run(name, func(t *testing.T) {
			f := startFleet(t)
			s, ended := newSource(clock(0, 1, 0)), newSource(clock(0, 8, 59))
			ended.Writer = "ended"
			f.send(f.follower(), s.ok(100).collect(clock(0, 9, 0)), ended.ok(c.endedCalls).collect(clock(0, 9, 0)))
			f.evict(f.keys().Ledger)
			f.expire(s)

			split := s.ok(10).collect(clock(0, 9, 1))
			f.wantUncertain(f.send(f.follower(), split[:4]))
			f.wantUncertain(f.send(f.follower(), split[4:]))
			f.wantCertain(f.send(f.follower(), s.ok(1).collect(clock(0, 9, 2))))
			if got := f.day("brave", 0); got.Calls() != c.want || got[schema.Results] != 3*c.want {
				t.Errorf("stored %d calls and %d results, want %d calls", got.Calls(), got[schema.Results], c.want)
			}
		})
	}
}

func TestIdleWriterRebuildsALostHash(t *testing.T) {
	eachFollower(t, func(f fleet, to func() *follower.Follower) {
		s := newSource(clock(0, 9, 0)).ok(5)
		f.send(to(), s.collect(clock(0, 9, 1)))
		f.evict(f.keys().Hash)
		f.send(to(), s.collect(clock(0, 9, 2)))
		f.wantCalls(5)
	})
}

func TestDamagedCheckpointDoesNotStopTheCounting(t *testing.T) {
	f := startFleet(t)
	s := newSource(clock(0, 9, 0))
	f.server.Do("HSET", f.store.CheckpointKey(s.Writer), s.Engine, "2100-03-10|0000000000000000001|0@-|text")
	f.send(f.follower(), s.ok(5).collect(clock(0, 9, 1)))
	f.server.Do("SET", f.store.CheckpointKey(s.Writer), "text")
	if _, err := f.try(f.follower(), s.ok(2).collect(clock(0, 9, 2))); !errors.Is(err, store.ErrBadKey) {
		t.Errorf("got %v, want a bad key", err)
	}
	f.wantCalls(7)
}

func TestEngineThatValkeyForgotIsNotTakenForNew(t *testing.T) {
	f := startFleet(t)
	first, second, to := newSource(clock(0, 9, 0)), newSource(clock(0, 9, 0)), f.follower()
	first.Engine = "first"
	for day := range 3 {
		f.send(to, first.ok(1).collect(clock(day, 9, 1)))
		f.send(f.follower(), second.ok(100).collect(clock(day, 9, 1)))
	}
	f.server.Do("FLUSHALL")
	f.send(to, first.collect(clock(2, 9, 2)), second.collect(clock(2, 9, 2)))
	f.send(to, second.ok(1).collect(clock(2, 9, 3)))
	f.wantCalls(0, 0, 1)
}

func TestFollowerRestoresTheDayThatValkeyLost(t *testing.T) {
	f := startFleet(t)
	s, to := newSource(clock(-30, 0, 0)), f.follower()
	f.send(to, s.ok(1000).collect(clock(0, 9, 0)))
	f.send(to, s.ok(5).collect(clock(0, 9, 1)))

	f.server.Do("FLUSHALL")
	f.send(to, s.collect(clock(0, 9, 2)))
	f.wantCalls(5)

	f.server.Do("FLUSHALL")
	f.send(to, s.ok(2).collect(clock(1, 0, 0)))
	f.wantCalls(0, 2)
}

func TestSlowFollowerDoesNotSetACheckpointBack(t *testing.T) {
	f := startFleet(t)
	id := newSource(time.Time{}).Stream
	checkpoint := func(day int, progress int64) store.Checkpoint {
		return store.Checkpoint{StreamDay: store.StreamDay{Stream: id, Day: clock(day, 0, 0)}, Progress: progress, Base: "b"}
	}
	latest := checkpoint(1, 10)
	if err := f.store.WriteCheckpoints(t.Context(), clock(1, 9, 0), []store.Checkpoint{latest, checkpoint(1, 9), checkpoint(0, 11)}); err != nil {
		t.Fatal(err)
	}
	if got := f.store.ReadCheckpoints(t.Context(), []store.Stream{id})[0]; got.Checkpoint != latest {
		t.Errorf("got %+v, want %+v", got, latest)
	}
}

func TestWriterWithTheMostEnginesHasACheckpointForEach(t *testing.T) {
	f := startFleet(t)
	var streams []store.Stream
	var written []store.Checkpoint
	for i := range schema.MaxEngines {
		id := store.Stream{Writer: "w", Engine: strconv.Itoa(i)}
		streams = append(streams, id)
		written = append(written, store.Checkpoint{StreamDay: store.StreamDay{Stream: id, Day: clock(0, 0, 0)}, Base: id.Engine})
	}
	if err := f.store.WriteCheckpoints(t.Context(), clock(0, 9, 0), written); err != nil {
		t.Fatal(err)
	}
	for i, c := range f.store.ReadCheckpoints(t.Context(), streams) {
		if c.Base != streams[i].Engine {
			t.Fatalf("got %+v, want the engine's name as its base", c)
		}
	}
}

func TestPeersCallsAreNotCountedAgainWhenOnlyTheHashIsLeft(t *testing.T) {
	f := startFleet(t)
	s, to := newSource(clock(0, 9, 0)), f.follower()
	f.send(to, s.ok(1).collect(clock(0, 9, 1)))
	f.send(f.follower(), s.ok(10).collect(clock(0, 9, 2)))
	f.evict(f.keys().Detail, f.keys().Ledger)
	f.send(to, s.ok(100).collect(clock(0, 9, 3)))
	f.wantCalls(111)
}
