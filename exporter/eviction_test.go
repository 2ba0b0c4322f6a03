package exporter_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

// runJob makes calls in a process that then ends.
func runJob(t *testing.T, addr, name string, calls int) {
	t.Helper()
	job := startApp(t, addr)
	job.search(name, calls)
	if err := job.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestLostHashIsRebuiltWithTheCallsOfEndedWriters(t *testing.T) {
	t.Parallel()
	keys := today("e")
	for name, c := range map[string]struct {
		lost  []string
		plain int64 // calls that another program adds before we notice
	}{
		"alone":               {lost: []string{keys.Hash}},
		"with the detail":     {lost: []string{keys.Hash, keys.Detail}},
		"with the ledger":     {lost: []string{keys.Hash, keys.Ledger}},
		"and then begun anew": {lost: []string{keys.Hash}, plain: 3},
	} {
		t.Run(name, func(t *testing.T) {
			valkeytest.Both(t, func(t *testing.T, addr string) {
				a, db := startApp(t, addr), openDB(t, addr)
				runJob(t, addr, "e", 100)
				a.search("e", 5)
				a.flush()
				for _, key := range c.lost {
					db.do("DEL", key)
				}
				if c.plain > 0 {
					db.plainWrite(keys.Hash, c.plain)
				}
				a.flush()
				db.wantHash(keys.Hash, hashOf(105+c.plain))
				a.search("e", 2)
				a.flush()
				db.wantHash(keys.Hash, hashOf(107+c.plain))
				if a.log.Count("had lost stats") != 1 {
					t.Errorf("log: %s", a.log)
				}
			})
		})
	}
}

func TestLossThatCannotBeMendedIsLogged(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	a := startApp(t, server.Addr)
	runJob(t, server.Addr, "e", 100)
	a.search("e", 5)
	a.flush()
	server.Do("FLUSHALL")
	a.flush()
	openDB(t, server.Addr).wantCalls(today("e"), 5)
	if a.log.Count("may be missing") != 1 || a.log.Count(today("e").Hash) != 1 {
		t.Errorf("log: %s", a.log)
	}
}

// A cache fills the server, which picks its own victims. Only the hashes have
// gone unread for a while, so those are what it evicts.
func TestRealEvictionLosesNoCall(t *testing.T) {
	t.Parallel()
	const engines = 40
	server := valkeytest.Start(t, "maxmemory-policy allkeys-lru", "maxmemory-samples 64")
	a, db := startApp(t, server.Addr), openDB(t, server.Addr)
	job := startApp(t, server.Addr)
	for i := range engines {
		job.search(fmt.Sprint("e", i), 100)
		a.search(fmt.Sprint("e", i), 5)
	}
	if err := job.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	a.flush()

	// RESTORE sets a key's idle time, which saves waiting for it.
	age := func(key, seconds string) {
		dump, _ := db.do("DUMP", key).ToString()
		db.do("RESTORE", key, "3600000", dump, "REPLACE", "IDLETIME", seconds)
	}
	page := strings.Repeat("x", 8<<10)
	for i := range 300 {
		db.do("SET", fmt.Sprint("cache:", i), page)
		age(fmt.Sprint("cache:", i), "100")
	}
	for i := range engines {
		age(today(fmt.Sprint("e", i)).Hash, "1000")
	}
	info, _ := server.Do("INFO", "memory").ToString()
	server.Do("CONFIG", "SET", "maxmemory", regexp.MustCompile(`used_memory:(\d+)`).FindStringSubmatch(info)[1])
	for i := range 50 {
		db.do("SET", fmt.Sprint("cache:new:", i), page)
	}
	if left, _ := db.do("KEYS", "engine_stats:*").AsStrSlice(); len(left) > engines/2 {
		t.Fatalf("%d hashes were not evicted", len(left))
	}

	a.flush()
	for i := range engines {
		db.wantCalls(today(fmt.Sprint("e", i)), 105)
	}
}

func TestDocumentedResetHoldsOnlyLaterCalls(t *testing.T) {
	t.Parallel()
	doc, err := os.ReadFile("../docs/delivery.md")
	if err != nil {
		t.Fatal(err)
	}
	keys, server := today("brave"), valkeytest.Start(t)
	commands := strings.ReplaceAll(string(regexp.MustCompile(`(?s)\nMULTI\n(.*?)\nEXEC\n`).FindSubmatch(doc)[1]), "engine_stats:brave:2026-06-10", keys.Hash)

	a, db := startApp(t, server.Addr), openDB(t, server.Addr)
	a.search("brave", 5)
	a.flush()
	for command := range strings.Lines(commands) {
		args := strings.Fields(command)
		for i := range args {
			args[i] = strings.Trim(args[i], `"`)
		}
		server.Do(args...)
	}
	a.flush()
	db.wantCalls(keys, 0)
	a.search("brave", 2)
	a.flush()
	db.wantCalls(keys, 2)
}

func TestHashThatOutlivedItsSiblingsIsNotRecountedAfterAnotherLoss(t *testing.T) {
	t.Parallel()
	server, keys := valkeytest.Start(t), today("e")
	quiet, busy, db := startApp(t, server.Addr), startApp(t, server.Addr), openDB(t, server.Addr)
	quiet.search("e", 100)
	quiet.flush()
	for _, lost := range [][]string{{keys.Detail, keys.Ledger}, {keys.Ledger}, {keys.Detail}, {keys.Ledger}} {
		server.Do(append([]string{"DEL"}, lost...)...)
		busy.search("e", 1)
		busy.flush()
	}
	quiet.flush()
	db.wantHash(keys.Hash, hashOf(104))
}
