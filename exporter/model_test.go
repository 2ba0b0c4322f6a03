package exporter_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/logtest"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

// Processes come and go, search and flush, while the network and the server
// misbehave. No hash may ever hold more than was made, and in the end each must
// hold exactly that. A seed draws one kind of data loss; "any" loses one key
// after another, with a write in between.
func TestModelOfCallsFlushesAndFaults(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	for seed := range uint64(63) {
		loss := []string{"none", "rollback", "empty", "hash", "detail", "ledger", "any"}[seed%7]
		t.Run(fmt.Sprint(seed, " ", loss), func(t *testing.T) {
			m := newModel(t, server, seed, loss)
			for range 80 {
				m.step()
				for name, calls := range m.made {
					if got := m.db.hash(today(name).Hash)["queries"]; got > calls {
						t.Fatalf("%s has %d queries after %d calls", name, got, calls)
					}
				}
			}
			m.settle()
			m.proxy.DeliverLate()
			for name, calls := range m.made {
				m.db.wantCalls(today(name), calls)
			}
		})
	}
}

// Any two keys of a day may go together, also between a write and its lost reply,
// and after the processes that made the calls have ended. Not every call can be
// restored then, but a hash is wrong only if a log has said so.
func TestModelOfLossesIsNeverSilentlyWrong(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := newModel(t, server, seed, "several")
			for range 40 {
				m.step()
			}
			m.settle()
			m.proxy.DeliverLate()
			for name, calls := range m.made {
				got := m.db.hash(today(name).Hash)["queries"]
				if got != calls && !slices.ContainsFunc(m.logs, func(l *logtest.Log) bool { return l.Count("had lost stats") > 0 }) {
					t.Errorf("%s has %d queries after %d calls, and no log says so", name, got, calls)
				}
			}
		})
	}
}

func newModel(t *testing.T, server *valkeytest.Server, seed uint64, loss string) *model {
	server.Do("FLUSHALL")
	m := &model{
		t: t, rng: rand.New(rand.NewPCG(seed, 0)), server: server, loss: loss,
		proxy: valkeytest.StartProxy(t, server.Addr), db: openDB(t, server.Addr), made: map[string]int64{},
	}
	m.apps = []*app{m.start(), m.start(), m.start()}
	return m
}

func (m *model) start() *app {
	a := startApp(m.t, m.proxy.Addr)
	m.logs = append(m.logs, a.log)
	return a
}

type model struct {
	t      *testing.T
	rng    *rand.Rand
	loss   string
	server *valkeytest.Server
	proxy  *valkeytest.Proxy
	db     db
	apps   []*app
	logs   []*logtest.Log // of ended processes too
	made   map[string]int64
}

func (m *model) step() {
	i, name := m.rng.IntN(len(m.apps)), fmt.Sprint("e", m.rng.IntN(3))
	switch n := m.rng.IntN(20); {
	case n < 7:
		m.search(i, name)
	case n < 12:
		_ = m.apps[i].ForceFlush(m.t.Context())
	case n < 15:
		m.proxy.Set([]valkeytest.Fault{valkeytest.DropReply, valkeytest.Cut, valkeytest.Delay}[n-12])
	case n == 15:
		m.proxy.DeliverLate()
	case n == 16:
		m.server.Do("SCRIPT", "FLUSH")
	default:
		m.lose(i, name)
	}
}

func (m *model) search(i int, name string) {
	calls := 1 + m.rng.IntN(9)
	m.apps[i].search(name, calls)
	m.made[name] += int64(calls)
}

// replace ends a process, which can restore nothing afterwards, and starts another.
func (m *model) replace(i int) {
	if err := m.apps[i].Shutdown(within(m.t, time.Minute)); err != nil {
		m.t.Fatal(err)
	}
	m.apps[i] = m.start()
}

func (m *model) lose(i int, name string) {
	keys := today(name)
	switch m.loss {
	case "none":
		m.replace(i)
	case "hash":
		m.replace(i)
		m.db.do("DEL", keys.Hash)
		m.search(i, name) // only a live writer of the day can rebuild it
	case "any":
		m.settle()
		m.replace(i)
		m.db.do("DEL", []string{keys.Hash, keys.Detail, keys.Ledger, keys.Minutes}[m.rng.IntN(4)])
		m.search(i, name)
		m.settle()
	case "several":
		if m.rng.IntN(2) == 0 {
			m.replace(i)
		}
		if m.rng.IntN(2) == 0 {
			lost := 1 + m.rng.IntN(6) // if all three went, nothing might show it
			for bit, key := range []string{keys.Hash, keys.Detail, keys.Ledger} {
				if lost&(1<<bit) != 0 {
					m.db.do("DEL", key)
				}
			}
			m.search(i, name)
			m.proxy.Set(valkeytest.Pass)
			m.apps[i].flushEventually()
		}
	case "rollback":
		m.failOver()
	case "empty":
		m.server.Do("FLUSHALL")
	case "detail":
		m.db.do("DEL", keys.Detail)
	case "ledger":
		m.db.do("DEL", keys.Ledger)
	}
}

// failOver alternately lets a replica catch up, and falls back to it. Each is
// one script, so that no write comes in between.
func (m *model) failOver() {
	if m.rng.IntN(2) == 0 {
		m.server.Do("EVAL", `for _, k in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', k, k, 'DB', 1, 'REPLACE') end`, "0")
		return
	}
	m.server.Do("EVAL", `redis.call('FLUSHDB') redis.call('SELECT', 1)
		for _, k in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', k, k, 'DB', 0) end`, "0")
}

func (m *model) settle() {
	m.proxy.Set(valkeytest.Pass)
	for _, a := range m.apps {
		a.flushEventually()
	}
}
