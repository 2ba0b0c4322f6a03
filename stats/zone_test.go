package stats_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
	"github.com/otelsearch/otelsearch/stats"
)

func TestReaderFollowsTheWritersZoneAndNamesAMismatch(t *testing.T) {
	server := valkeytest.Start(t)
	conn := valkeyconn.Borrow(valkeytest.Client(t, server.Addr))
	keep := func(loc *time.Location) error {
		return store.Store{Conn: conn, Layout: store.Layout{Prefix: "engine_stats", TTL: time.Hour, Location: loc}}.KeepZone(t.Context())
	}
	r := newReader(t, server.Addr)
	wantZone := func(want string) {
		t.Helper()
		if result := read(t, r, stats.Query{}); r.Location().String() != want || len(result.Problems) > 0 {
			t.Errorf("the zone is %s, want %s; problems: %v", r.Location(), want, result.Problems)
		}
	}
	wantZone("UTC")
	if err := keep(must(time.LoadLocation("Asia/Kolkata"))); err != nil {
		t.Fatal(err)
	}
	wantZone("Asia/Kolkata")
	for loc, agrees := range map[*time.Location]bool{time.UTC: false, time.FixedZone("", 19800): true} {
		result := read(t, newReader(t, server.Addr, stats.WithLocation(loc)), stats.Query{})
		if strings.Contains(fmt.Sprint(result.Problems), "time zone is Asia/Kolkata") == agrees {
			t.Errorf("in %q, problems = %v", loc, result.Problems)
		}
	}

	// A stray writer changes nothing, until the others have been silent for a while.
	stray := time.FixedZone("Local", -3*3600)
	if err := keep(stray); !errors.Is(err, store.ErrOtherZone) {
		t.Errorf("err = %v", err)
	}
	wantZone("Asia/Kolkata")
	server.Do("HINCRBY", "engine_stats_zone", "renewed", "-600")
	if err := keep(stray); err != nil || must(server.Do("TTL", "engine_stats_zone").AsInt64()) <= 0 {
		t.Errorf("err = %v, or the key has no TTL", err)
	}
	wantZone("-03:00")

	server.Do("SET", "engine_stats_zone", "damaged")
	wantZone("-03:00")
}
