package stats

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
)

func TestScanKeepsNothingOfDaysThatWereNotAskedFor(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	const engines, days = 100, 1000
	layout, now, before := store.DefaultLayout(), time.Now().UTC(), heap()
	found := listing{plans: planDays(layout, Query{Last: now}), engines: map[string]*listedEngine{}, dates: map[string]time.Time{}}
	for n := range engines * days {
		found.addKeys(layout, []string{layout.Keys(strconv.Itoa(n%engines), now.AddDate(0, 0, -n/engines)).Hash})
	}
	if perKey := (heap() - before) / (engines * days); perKey > 10 || len(found.engines) != engines {
		t.Errorf("kept %d bytes for each key, and found %d engines", perKey, len(found.engines))
	}
}
