package exporter_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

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
			m := &model{
				t: t, rng: rand.New(rand.NewPCG(seed, 0)), server: server, loss: loss,
				proxy: valkeytest.StartProxy(t, server.Addr), db: openDB(t, server.Addr), made: map[string]int64{},
			}
			server.Do("FLUSHALL")
			for range 3 {
				m.apps = append(m.apps, startApp(t, m.proxy.Addr))
			}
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

type model struct {
	t      *testing.T
	rng    *rand.Rand
	loss   string
	server *valkeytest.Server
	proxy  *valkeytest.Proxy
	db     db
	apps   []*app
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
	m.apps[i] = startApp(m.t, m.proxy.Addr)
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
