package exporter_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

func TestSentinelFailoverRestoresAcknowledgedWrites(t *testing.T) {
	t.Parallel()
	set := valkeytest.StartSentinel(t)
	a := appConfig{interval: 20 * time.Millisecond}.start(t, set.URL)
	a.search("idle", 1)
	a.flush()
	replica := openDB(t, set.Replica.Addr)
	valkeytest.Eventually(t, "the replica has the call", func() bool { return replica.hash(today("idle").Hash)["queries"] == 1 })
	stopLoad := load(a, "busy")

	// The replica cannot log in again, so it misses what follows.
	set.Replica.Do("CONFIG", "SET", "masterauth", "wrong")
	set.Primary.Do("CLIENT", "KILL", "TYPE", "replica")
	a.search("idle", 9)
	a.flush()
	replica.wantHash(today("idle").Hash, hashOf(1))
	set.Primary.Kill()

	valkeytest.Eventually(t, "the idle engine is restored without a flush", func() bool {
		// The sentinel disconnects the clients of the replica that it promotes.
		hash, _ := replica.Do(t.Context(), replica.B().Hgetall().Key(today("idle").Hash).Build()).AsIntMap()
		return maps.Equal(hash, hashOf(10))
	})
	calls := stopLoad()
	a.flushEventually()
	openDB(t, set.Replica.Addr).wantCalls(today("busy"), calls)
}

// load searches until the function it returns is called, which returns how often.
func load(a *app, names ...string) (stop func() int64) {
	done, count := make(chan struct{}), make(chan int64, 1)
	go func() {
		for n := int64(1); ; n++ {
			for _, name := range names {
				a.search(name, 1)
			}
			select {
			case <-time.After(time.Millisecond):
				continue
			case <-done:
			case <-a.t.Context().Done():
			}
			count <- n
			return
		}
	}()
	return func() int64 {
		close(done)
		return <-count
	}
}

// owner returns the slot of an engine's keys, and the node that it starts on.
func owner(nodes []*valkeytest.Server, name string) (slot string, node int) {
	n, _ := nodes[0].Do("CLUSTER", "KEYSLOT", today(name).Hash).AsInt64()
	return fmt.Sprint(n), int((3*n + 2) / 16384)
}

func TestSlotMigratesDuringWrites(t *testing.T) {
	t.Parallel()
	nodes := valkeytest.StartCluster(t)
	a, keys := appConfig{interval: 10 * time.Millisecond}.start(t, nodes[0].Addr), today("e")
	a.search("e", 1)
	a.flush()
	stopLoad := load(a, "e", "other")

	slot, i := owner(nodes, "e")
	from, to := nodes[i], nodes[(i+1)%3]
	fromID, _ := from.Do("CLUSTER", "MYID").ToString()
	toID, _ := to.Do("CLUSTER", "MYID").ToString()
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", fromID)
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
	for n, key := range []string{keys.Ledger, keys.Hash, keys.Minutes, keys.Detail} {
		from.Do("MIGRATE", "127.0.0.1", valkeytest.Port(to.Addr), key, "0", "5000")
		a.search("e", 1)
		if err := a.ForceFlush(t.Context()); (err == nil) != (n == 3) {
			t.Errorf("flush with %d of 4 keys moved: %v", n+1, err)
		}
	}
	for _, node := range []*valkeytest.Server{to, from} {
		node.Do("CLUSTER", "SETSLOT", slot, "NODE", toID)
	}
	calls := stopLoad()
	a.flushEventually()
	db := openDB(t, to.Addr)
	db.wantCalls(keys, 5+calls)
	db.wantCalls(today("other"), calls)
}

func TestOtherNodesKeepFlowingWhileOneIsDown(t *testing.T) {
	t.Parallel()
	nodes := valkeytest.StartCluster(t)
	var names []string
	down := map[string]bool{}
	for i := range 30 {
		name := fmt.Sprint("e", i)
		names = append(names, name)
		if _, node := owner(nodes, name); node == 2 {
			down[name] = true
		}
	}
	search := func(a *app) {
		for _, name := range names {
			a.search(name, 1)
		}
	}
	early := startApp(t, nodes[0].Addr)
	search(early)
	early.flush()
	nodes[2].Kill()
	search(early)
	wantUnwritten(t, early.ForceFlush(t.Context()), int64(len(down)))

	// Once the others agree that it has failed, its slots have no node at all.
	valkeytest.Eventually(t, "the node is marked as failed", func() bool { return nodes[0].Says("master,fail ", "CLUSTER", "NODES") })
	late, db := startApp(t, nodes[0].Addr), openDB(t, nodes[0].Addr)
	for _, a := range []*app{early, late} {
		search(a)
		if err := a.ForceFlush(t.Context()); err == nil {
			t.Error("the flush hid the node that is down")
		}
	}
	for _, name := range names {
		if !down[name] {
			db.wantCalls(today(name), 4)
		}
	}

	nodes[2].Start()
	valkeytest.Eventually(t, "the node is back", func() bool { return !nodes[0].Says("fail", "CLUSTER", "NODES") })
	early.flushEventually()
	late.flushEventually()
	db = openDB(t, nodes[0].Addr)
	for _, name := range names {
		db.wantCalls(today(name), 4)
	}
}

func TestHungNodeLeavesTimeToLoadTheScriptOnOthers(t *testing.T) {
	t.Parallel()
	nodes := valkeytest.StartCluster(t)
	nodes[2].Do("CLIENT", "PAUSE", "60000", "WRITE")
	a := startApp(t, nodes[0].Addr)
	var hung int64
	for i := range 30 {
		a.search(fmt.Sprint("e", i), 1)
		if _, node := owner(nodes, fmt.Sprint("e", i)); node == 2 {
			hung++
		}
	}
	wantUnwritten(t, a.Shutdown(within(t, 5*time.Second)), hung)
}

func TestAddressThatMovesToANewPrimaryIsDialedAgain(t *testing.T) {
	t.Parallel()
	old, promoted := valkeytest.Start(t), valkeytest.Start(t)
	proxy := valkeytest.StartProxy(t, old.Addr)
	a := startApp(t, proxy.Addr)
	a.search("e", 1)
	a.flush()
	old.Do("REPLICAOF", "127.0.0.1", valkeytest.Port(promoted.Addr))
	proxy.Retarget(promoted.Addr)
	a.search("e", 1)
	a.flush()
	openDB(t, promoted.Addr).wantCalls(today("e"), 2)
}
