package gate

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// unusedAfter is how long other accounts may be used before limits that have
// seen no call are reported. Sooner would blame accounts that are seldom used.
const unusedAfter = time.Minute

// unusedLimits warns of limits that no call has come under. Their name is
// probably mistyped, and the real account has none.
type unusedLimits struct {
	log *slog.Logger

	mu    sync.Mutex
	names map[string]string // from a declared name, folded, to the name itself
	timer *time.Timer       // nil until the first call
}

func newUnusedLimits(c config) *unusedLimits {
	u := &unusedLimits{log: c.log, names: map[string]string{}}
	for name := range c.limits {
		u.names[fold(name)] = name
	}
	return u
}

func fold(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// called notes the first call on an account. The name may be logged, so a tenant's is
// given as the empty string.
func (u *unusedLimits) called(name string, hasLimits bool) {
	u.mu.Lock()
	declared, alike := u.names[fold(name)]
	delete(u.names, fold(name))
	if u.timer == nil && len(u.names) > 0 {
		u.timer = time.AfterFunc(unusedAfter, u.warn)
	}
	u.mu.Unlock()

	if alike && declared != name && !hasLimits {
		u.log.Warn("otelsearch: an engine has no limits, but a name much like its own has", "engine", name, "declared", declared)
	}
}

func (u *unusedLimits) warn() {
	u.mu.Lock()
	names := slices.Sorted(maps.Values(u.names))
	u.mu.Unlock()
	if len(names) > 0 {
		u.log.Warn("otelsearch: limits are declared for accounts that have had no call; check the names, and that Wrap has WithGate", "accounts", names)
	}
}

// close gives the warning early, for a program that does not run for long.
func (u *unusedLimits) close() {
	u.mu.Lock()
	pending := u.timer != nil && u.timer.Stop()
	u.mu.Unlock()
	if pending {
		u.warn()
	}
}
