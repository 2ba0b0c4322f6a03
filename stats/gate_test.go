package stats_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/stats"
)

func TestGatesTellsWhenAQuotaRunsOutAndSkipsWhatIsStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := traffic.VirtualValkey(t)
		reader, err := stats.NewReader(stats.WithClient(client))
		if err != nil {
			t.Fatal(err)
		}
		const key, day = "engine_stats_gate:{engine_stats}:records", 24 * time.Hour
		now := time.Now().UTC()
		quota := func(used int, resets time.Duration) string {
			return fmt.Sprint(1000, used, 0, now.Add(-4*day).UnixMilli(), now.Add(resets).UnixMilli())
		}
		server.HSet(key,
			"month:a:fast", quota(400, 20*day), "month:b:slow", quota(100, 20*day), "month:over", quota(400, -day), "day:damaged", "x")
		server.HSet("engine_stats_gate:{engine_stats}:health", "damaged", "order 1 1 {\nx",
			"b:slow", `A 1 1 {"since":"1999-12-31T23:00:00Z","until":"2000-01-01T00:00:30Z","status":"timeout"}`,
			"idle", `A 1 1 {"since":"1999-12-01T00:00:00Z","until":"1999-12-02T00:00:00Z"}`)

		for _, names := range [][]string{nil, {"over", "idle", "damaged", "b:slow", "a:fast", "a:fast", "unknown"}} {
			gates, err := reader.Gates(t.Context(), names)
			if err != nil || len(gates) != 2 {
				t.Fatalf("got %+v, %v", gates, err)
			}
			if fast, slow := gates[0].Quotas[0], gates[1].Quotas[0]; fast.Left != 600 || !fast.RunsOut.Equal(now.Add(6*day)) || !slow.RunsOut.IsZero() {
				t.Errorf("got %+v and %+v", fast, slow)
			}
			if got, want := gates[1].Suspension.String(), "suspended since Dec 31 23:00 UTC (timeout); the next trial call is due at Jan 1 00:00:30"; got != want {
				t.Errorf("got %q", got)
			}
		}

		server.Del(key)
		_ = server.Set(key, "not a hash")
		if gates, err := reader.Gates(t.Context(), []string{"a:fast"}); gates != nil || err != nil {
			t.Errorf("with a damaged key: %v, %v", gates, err)
		}
	})
}
