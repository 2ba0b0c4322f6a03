package store_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// Two writers grow random columns. Now and then one forgets its acknowledgement,
// or an hour's row is shuffled, as by release 1.
func TestStoredRowsAreTheSumOfTheWriters(t *testing.T) {
	valkeytest.Both(t, func(t *testing.T, addr string) {
		client, rng := valkeytest.Client(t, addr), rand.New(rand.NewPCG(1, 2))
		s, now := store.Store{Conn: valkeyconn.Borrow(client), Layout: store.DefaultLayout()}, time.Now()
		keys := s.Keys("e", now)
		get := func(key, field string) string {
			value, _ := client.Do(t.Context(), client.B().Hget().Key(key).Field(field).Build()).ToString()
			return value
		}
		var writes [2]store.Write
		var totals [2]schema.Row
		var day, minute schema.Row
		for i := range 200 {
			if i%10 == 0 {
				minute = schema.Row{}
			}
			var growth schema.Row
			growth[rng.IntN(int(schema.NumCounts))]++
			for range rng.IntN(6) {
				growth[rng.IntN(len(growth))] += rng.Int64N(1 << rng.IntN(40))
			}
			n := rng.IntN(2)
			totals[n].Add(&growth)
			day.Add(&growth)
			minute.Add(&growth)

			w := &writes[n]
			w.Stream, w.Day = store.Stream{Writer: "ab"[n : n+1], Engine: "e"}, now
			w.Steps = []store.Step{{Minute: i / 10, Totals: schema.Pack(totals[n][:])}}
			if cells := strings.Fields(get(keys.Detail, "h0")); i%7 == 6 {
				rng.Shuffle(len(cells), func(a, b int) { cells[a], cells[b] = cells[b], cells[a] })
				client.Do(t.Context(), client.B().Hset().Key(keys.Detail).FieldValue().FieldValue("h0", strings.Join(cells, " ")).Build())
			} else if i%7 == 3 {
				w.Acked = ""
			}
			r := s.Write(t.Context(), []store.Write{*w})[0]
			if r.Err != nil || r.Lost != "" {
				t.Fatalf("write %d: %+v", i, r)
			}
			w.Acked, w.Receipt = w.Steps[0].Totals, r.Receipt

			short := minute.WithoutBuckets()
			if got, want := get(keys.Minutes, store.MinuteField(i/10)), store.MinuteValue(i/10, schema.Pack(short[:])); got != want {
				t.Fatalf("write %d: the minute is %q, want %q", i, got, want)
			}
			if got := get(keys.Detail, store.DayField); got != schema.Pack(day[:]) || schema.RowOf(get(keys.Detail, "h0")) != day.WithoutBuckets() {
				t.Fatalf("write %d: the day is %q and its hour %q, want %q", i, got, get(keys.Detail, "h0"), schema.Pack(day[:]))
			}
		}
		for _, key := range []string{keys.Hash, keys.Detail, keys.Ledger, keys.Minutes} {
			if ttl, _ := client.Do(t.Context(), client.B().Ttl().Key(key).Build()).AsInt64(); ttl <= 0 {
				t.Errorf("%s has TTL %d", key, ttl)
			}
		}
		hash, _ := client.Do(t.Context(), client.B().Hgetall().Key(keys.Hash).Build()).AsIntMap()
		for i, want := range store.HashOf(&day) {
			if got := hash[store.HashFields[i]]; got != want {
				t.Errorf("%s is %d, want %d", store.HashFields[i], got, want)
			}
		}
	})
}

func TestUnansweredWriteHearsOfALostLedgerWhenItIsRepeated(t *testing.T) {
	server := valkeytest.Start(t)
	s := store.Store{Conn: valkeyconn.Borrow(valkeytest.Client(t, server.Addr)), Layout: store.DefaultLayout()}
	write := func(w store.Write) store.Result { return s.Write(t.Context(), []store.Write{w})[0] }
	w := store.Write{Stream: store.Stream{Writer: "ended", Engine: "e"}, Day: time.Now(), Steps: []store.Step{{Totals: "0:5"}}}
	w.Receipt, w.Writer = write(w).Receipt, "running"

	server.Do("DEL", s.Keys("e", w.Day).Ledger)
	write(w)
	if r := write(w); r.Err != nil || r.Lost != "ledger" {
		t.Errorf("got %+v", r)
	}
}
