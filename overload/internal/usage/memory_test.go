package usage

import (
	"testing"

	"github.com/otelsearch/otelsearch/overload/internal/host"
)

func TestGarbageCountsOnlyWhereItCanKill(t *testing.T) {
	for name, tt := range map[string]struct {
		memory               host.Memory
		claimed, used, limit int64
	}{
		"a cgroup":                   {host.Memory{InUse: 80, Live: 30, Limit: 100, Others: 5}, 0, 85, 100},
		"GOMEMLIMIT":                 {host.Memory{InUse: 80, Live: 30, GoLimit: 90}, 0, 30, 90},
		"GOMEMLIMIT within a cgroup": {host.Memory{InUse: 80, Live: 30, GoLimit: 90, Limit: 100, Others: 5}, 0, 30, 90},
		"GOMEMLIMIT out of reach":    {host.Memory{InUse: 60, Live: 30, GoLimit: 90, Limit: 100, Others: 20}, 0, 80, 100},
		"claims since a collection":  {host.Memory{InUse: 80, Live: 30, GoLimit: 90}, 40, 70, 90},
		"claims before a collection": {host.Memory{InUse: 80, Live: 50, GoLimit: 90, Collections: 1}, 40, 50, 90},
		"claims beyond what is used": {host.Memory{InUse: 80, Live: 30, GoLimit: 90}, 400, 80, 90},
	} {
		if u := new(Memory).next(tt.memory, tt.claimed); u.Used != tt.used || u.Limit != tt.limit {
			t.Errorf("%s: %d of %d, want %d of %d", name, u.Used, u.Limit, tt.used, tt.limit)
		}
	}
}
