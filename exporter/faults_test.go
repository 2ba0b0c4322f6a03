package exporter_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

func TestValkeyStartsAfterTheApp(t *testing.T) {
	t.Parallel()
	server := valkeytest.New(t)
	valkeytest.Program(t, server.Program)
	a := appConfig{interval: 10 * time.Millisecond}.start(t, server.Addr)
	for i := range int64(5) {
		a.search("e", 2)
		wantUnwritten(t, a.ForceFlush(t.Context()), 2*(i+1))
	}
	server.Start()
	valkeytest.Eventually(t, "the log says so", func() bool { return a.log.Count("again") > 0 })
	openDB(t, server.Addr).wantCalls(today("e"), 10)
	if a.log.Count("not reaching") != 1 || a.log.Count("\n") != 2 {
		t.Errorf("log: %s", a.log)
	}
}

func TestOutageLosesNothing(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	a := startApp(t, server.Addr)
	a.search("e", 3)
	a.flush()
	server.Do("SAVE")
	server.Kill()
	a.search("e", 4)
	wantUnwritten(t, a.ForceFlush(t.Context()), 4)
	server.Start()
	a.search("e", 1)
	a.flushEventually()
	openDB(t, server.Addr).wantCalls(today("e"), 8)
}

func TestHungValkeyLosesNothing(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	a, db := startApp(t, server.Addr), openDB(t, server.Addr)
	a.search("e", 3)
	a.flush()
	server.Do("CLIENT", "PAUSE", "60000", "WRITE")
	for i := range int64(3) { // each is applied once the pause ends
		a.search("e", 1)
		wantUnwritten(t, a.ForceFlush(within(t, 300*time.Millisecond)), i+1)
	}
	server.Do("CLIENT", "UNPAUSE")
	a.flushEventually()
	db.wantCalls(today("e"), 6)
}

func TestEmptyRestartIsRestoredInEitherOrder(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	apps := []*app{startApp(t, server.Addr), startApp(t, server.Addr)}
	apps[0].search("e", 30)
	apps[1].search("e", 4)
	for round, order := range [][]int{{0, 1}, {0, 1}, {1, 0}} {
		server.Kill()
		server.Start()
		apps[1].search("e", 1) // the other has gone idle
		for _, i := range order {
			apps[i].flushEventually()
		}
		openDB(t, server.Addr).wantCalls(today("e"), int64(35+round))
	}
}

func TestEmptyRestartIsRestoredAfterAPlainWriter(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	a := startApp(t, server.Addr)
	a.search("e", 3)
	a.flush()
	server.Kill()
	server.Start()
	db := openDB(t, server.Addr)
	db.plainWrite(today("e").Hash, 10)
	a.flushEventually()
	db.wantHash(today("e").Hash, hashOf(13))
}

// plainWrite adds calls as the Python tracker does.
func (d db) plainWrite(key string, calls int64) {
	for field, n := range hashOf(calls) {
		d.do("HINCRBY", key, field, fmt.Sprint(n))
	}
}

func TestFlushedScriptsAreLoadedAgain(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	a := startApp(t, server.Addr)
	for range 3 {
		a.search("a", 1)
		a.search("b", 2)
		a.flush()
		server.Do("SCRIPT", "FLUSH")
	}
	db := openDB(t, server.Addr)
	db.wantCalls(today("a"), 3)
	db.wantCalls(today("b"), 6)
	if a.log.String() != "" {
		t.Errorf("log: %s", a.log)
	}
}

func TestOutOfMemoryWritesNothingThenEverything(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	a, db := startApp(t, server.Addr), openDB(t, server.Addr)
	a.search("old", 1)
	a.flush()
	server.Do("CONFIG", "SET", "maxmemory", "1")
	a.search("old", 2)
	a.search("new", 3)
	err := a.ForceFlush(t.Context())
	if wantUnwritten(t, err, 5); !strings.Contains(err.Error(), "OOM") {
		t.Errorf("flush: %v", err)
	}
	db.wantCalls(today("old"), 1)
	db.wantHash(today("new").Hash, nil)
	server.Do("CONFIG", "SET", "maxmemory", "0")
	a.flush()
	db.wantCalls(today("old"), 3)
	db.wantCalls(today("new"), 3)
}

func TestBrokenConnectionsCountOnce(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]valkeytest.Fault{
		"lost reply": valkeytest.DropReply, "cut request": valkeytest.Cut, "late request": valkeytest.Delay,
	} {
		t.Run(name, func(t *testing.T) {
			server := valkeytest.Start(t)
			proxy := valkeytest.StartProxy(t, server.Addr)
			a, db := startApp(t, proxy.Addr), openDB(t, server.Addr)
			for i := range int64(4) {
				proxy.Set(fault)
				a.search("e", 2)
				_ = a.ForceFlush(t.Context())
				if proxy.Armed() {
					t.Fatal("the fault did not strike")
				}
				a.search("e", 1)
				a.flushEventually()
				proxy.DeliverLate()
				db.wantCalls(today("e"), 3*(i+1))
			}
		})
	}
}

func TestEvictedSiblingsCauseNoRecount(t *testing.T) {
	t.Parallel()
	keys := today("e")
	for name, evicted := range map[string][]string{
		"detail": {keys.Detail}, "ledger": {keys.Ledger}, "both": {keys.Detail, keys.Ledger},
	} {
		t.Run(name, func(t *testing.T) {
			server := valkeytest.Start(t)
			db, gone, a, b := openDB(t, server.Addr), startApp(t, server.Addr), startApp(t, server.Addr), startApp(t, server.Addr)
			gone.search("e", 100) // its marks can never come back
			if err := gone.Shutdown(t.Context()); err != nil {
				t.Fatal(err)
			}
			for i := range int64(4) {
				a.search("e", 2)
				a.flush()
				db.wantHash(keys.Hash, hashOf(100+5*i+2))
				b.search("e", 3)
				b.flush()
				db.wantHash(keys.Hash, hashOf(100+5*i+5))
				if len(evicted) == 1 && i < 2 {
					db.wantCalls(keys, 100+5*i+5)
				}
				server.Do(append([]string{"DEL"}, evicted...)...)
			}
		})
	}
}

func TestOutageAfterAnEvictionLosesNothing(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	gone, a := startApp(t, server.Addr), startApp(t, server.Addr)
	gone.search("e", 1000)
	if err := gone.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	server.Do("DEL", today("e").Ledger)
	a.search("e", 1)
	a.flush()
	server.Do("SAVE")
	server.Kill()
	a.search("e", 500)
	wantUnwritten(t, a.ForceFlush(t.Context()), 500)
	server.Start()
	a.flushEventually()
	openDB(t, server.Addr).wantCalls(today("e"), 1501)
}

func TestNewWriterComesFirstAfterBothSiblingsAreEvicted(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	old, keys := startApp(t, server.Addr), today("e")
	old.search("e", 1000)
	old.flush()
	server.Do("SAVE")
	server.Kill()
	server.Start()
	old.flushEventually()

	server.Do("DEL", keys.Detail, keys.Ledger)
	young := startApp(t, server.Addr)
	young.search("e", 1)
	young.flush()
	old.flush()
	openDB(t, server.Addr).wantCalls(keys, 1001)
}

func TestManyWritersShareAHashWithAPlainOne(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	db := openDB(t, server.Addr)
	var wg sync.WaitGroup
	for range 4 {
		a := appConfig{interval: time.Millisecond}.start(t, server.Addr)
		wg.Go(func() {
			for range 50 {
				a.search("e", 3)
				_ = a.ForceFlush(t.Context())
			}
			if err := a.Shutdown(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	for range 100 {
		db.plainWrite(today("e").Hash, 1)
	}
	wg.Wait()
	db.wantHash(today("e").Hash, hashOf(700))
	if day := db.row(today("e").Detail, store.DayField); day.Calls() != 600 {
		t.Errorf("the detail has %d calls", day.Calls())
	}
}

func TestBadKeyStopsOnlyItsEngine(t *testing.T) {
	t.Parallel()
	keys := today("bad")
	for name, c := range map[string]struct {
		damage []string
		want   string
	}{
		"string hash":   {[]string{"SET", keys.Hash, "x"}, "is not a hash"},
		"string detail": {[]string{"SET", keys.Detail, "x"}, "is not a hash"},
		"list ledger":   {[]string{"LPUSH", keys.Ledger, "x"}, "is not a hash"},
		"fraction":      {[]string{"HSET", keys.Hash, "total_score", "1.5"}, "has a non-integer total_score"},
		"leading zero":  {[]string{"HSET", keys.Hash, "errors", "007"}, "has a non-integer errors"},
		"overflow":      {[]string{"HSET", keys.Hash, "total_score", "9223372036854775807"}, "would overflow total_score"},
		"newer format":  {[]string{"HSET", keys.Detail, "v", "2"}, "has format 2"},
		"damaged row":   {[]string{"HSET", keys.Ledger, "sum", "oops"}, "holds a damaged row"},
	} {
		t.Run(name, func(t *testing.T) {
			valkeytest.Both(t, func(t *testing.T, addr string) {
				a, db, key := startApp(t, addr), openDB(t, addr), c.damage[1]
				db.do(c.damage[0], key, c.damage[2:]...)
				a.search("bad", 2)
				a.search("good", 3)
				err := a.ForceFlush(t.Context())
				if wantUnwritten(t, err, 2); !errors.Is(err, store.ErrBadKey) || !strings.Contains(err.Error(), key+" "+c.want) {
					t.Errorf("flush: %v", err)
				}
				db.wantCalls(today("good"), 3)
				if written, _ := db.do("KEYS", "*:bad:*").AsStrSlice(); len(written) != 1 {
					t.Errorf("keys: %q", written)
				}
				if fields, _ := db.Do(t.Context(), db.B().Hlen().Key(key).Build()).AsInt64(); fields > 1 {
					t.Errorf("%s has %d fields", key, fields)
				}
				db.do("DEL", key)
				a.flush()
				db.wantCalls(keys, 2)
			})
		})
	}
}

func TestOutageAcrossMidnightKeepsTheDaysApart(t *testing.T) {
	t.Parallel()
	server := valkeytest.New(t)
	valkeytest.Program(t, server.Program)
	midnight := time.Now().Truncate(time.Second).Add(3 * time.Second)
	l := store.Layout{Prefix: layout.Prefix, Location: time.FixedZone("", -int(midnight.Unix()%86400))}
	a := startApp(t, server.Addr, exporter.WithLocation(l.Location))
	a.search("e", 3)
	time.Sleep(time.Until(midnight) + 1500*time.Millisecond) // a real server needs real time
	a.search("e", 4)
	wantUnwritten(t, a.ForceFlush(t.Context()), 7)
	server.Start()
	a.flushEventually()
	db := openDB(t, server.Addr)
	db.wantCalls(l.Keys("e", midnight.Add(-1)), 3)
	db.wantCalls(l.Keys("e", midnight), 4)
}
