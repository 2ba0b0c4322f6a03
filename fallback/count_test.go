package fallback_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fallback"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/mock"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/retry"
)

// The engines have rates, and fail, hang or ignore their contexts at random. The callers
// have any deadline, or give up. A chain is a member of a fan-out.
func TestEachSearchCountsOnceForEachEngineThatItAsks(t *testing.T) {
	for seed := range uint64(30) {
		mock.Bubble(t, func(t *testing.T) {
			var mu sync.Mutex
			r, reached := rand.New(rand.NewPCG(seed, 2)), map[string]int64{}
			draw := func(n int) int { mu.Lock(); defer mu.Unlock(); return r.IntN(n) }
			limit := func(name string) gate.Option {
				return gate.WithLimits(name, gate.Limits{PerSecond: float64(1 + draw(6))})
			}
			rig := mock.NewGatedRig(t, limit("a"), limit("b"), limit("c"))
			member := func(name string) mock.Engine {
				latency := time.Duration(10+draw(700)) * ms
				kinds := engines{down, empty, after(forever), mock.Behind(func(context.Context) error { time.Sleep(time.Minute); return nil })}
				e := rig.Wrap(name, engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
					mu.Lock()
					reached[name]++
					mu.Unlock()
					if kind := draw(30); kind < len(kinds) {
						return kinds[kind].Search(ctx, q)
					}
					return after(latency/2+latency*time.Duration(draw(100))/100).Search(ctx, q)
				}))
				return engines{e, mock.Adapter(e), retry.Wrap(e)}[draw(3)]
			}
			group := must(fanout.New(map[string]mock.Engine{"chain": must(fallback.New(engines{member("a"), member("b")})), "c": member("c")}))
			calls := traffic.Load{PerSecond: float64(1 + draw(10)), For: 30 * time.Second, Seed: seed}.Run([]traffic.Search{func(ctx context.Context) error {
				ctx, cancel := context.WithTimeout(ctx, time.Duration(100+draw(8000))*ms)
				defer cancel()
				defer time.AfterFunc(time.Duration(1+draw(20000))*ms, cancel).Stop()
				_, err := group.Search(ctx, engine.Query{})
				return err
			}})
			time.Sleep(2 * time.Minute)

			mu.Lock()
			defer mu.Unlock()
			n, searches := rig.Counters(), int64(len(calls))
			for name := range strings.FieldsSeq("a b c") {
				sum := func(keys string) (total int64) {
					for key := range strings.FieldsSeq(keys) {
						total += n[name+"."+key]
					}
					return total
				}
				sent, refused := sum("ok error timeout canceled"), sum("rate suspended saturated other")
				if sent != reached[name] || sent+refused > searches || name != "b" && sent+refused < searches {
					t.Errorf("seed %d: %d searches reached %s %d times, but it has %d calls and %d refusals", seed, searches, name, reached[name], sent, refused)
				}
			}
		})
	}
}
