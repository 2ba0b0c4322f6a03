package writer_test

import (
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
	"github.com/otelsearch/otelsearch/internal/writer"
)

// The clock runs for a week, is set back by two days, and then jumps about.
func TestNoCallIsLostOrDoubledWhereverTheClockJumps(t *testing.T) {
	server := valkeytest.Start(t)
	client, layout := valkeytest.Client(t, server.Addr), store.DefaultLayout()
	for seed := range uint64(10) {
		server.Do("FLUSHALL")
		rng := rand.New(rand.NewPCG(seed, 0))
		w := writer.New(store.Store{Conn: valkeyconn.Borrow(client), Layout: layout}, slog.New(slog.DiscardHandler))
		offsets := []int{-6, -5, -4, -3, -2, -1, 0, -2}
		for range 20 {
			offsets = append(offsets, rng.IntN(12)-8)
		}
		var lifetime schema.Row
		for _, offset := range offsets {
			lifetime[schema.OK] += 1 + rng.Int64N(50)
			w.Observe(time.Now().AddDate(0, 0, offset), store.Stream{Writer: "w", Engine: "e"}, &lifetime)
			if err := w.Flush(t.Context()); err != nil {
				t.Fatal(err)
			}
			var stored int64
			for day := -9; day <= 5; day++ {
				key := layout.Keys("e", time.Now().AddDate(0, 0, day)).Hash
				n, _ := client.Do(t.Context(), client.B().Hget().Key(key).Field("queries").Build()).AsInt64()
				stored += n
			}
			if stored != lifetime.Calls() {
				t.Fatalf("seed %d: %d of %d calls are stored after day %+d of %v", seed, stored, lifetime.Calls(), offset, offsets)
			}
		}
		if err := w.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestObservingAnIdleEngineAllocatesNothing(t *testing.T) {
	conn := valkeyconn.Borrow(valkeytest.Client(t, valkeytest.Start(t).Addr))
	w := writer.New(store.Store{Conn: conn, Layout: store.DefaultLayout()}, slog.New(slog.DiscardHandler))
	for name, totals := range map[string]*schema.Row{"never called": {}, "called once": {schema.OK: 1}} {
		observe := func() { w.Observe(time.Now(), store.Stream{Writer: "w", Engine: name}, totals) }
		if allocs := testing.AllocsPerRun(1000, observe); allocs > 0 {
			t.Errorf("%s: %v allocations", name, allocs)
		}
	}
	if err := w.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
}
