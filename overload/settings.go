package overload

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/task"
)

// A Mode says whether a Guard acts on its decisions.
type Mode uint8

// The modes.
const (
	Enforced    Mode = iota // refuse and cancel
	MonitorOnly             // count what would be refused or cancelled, and let it run
	Disabled                // pass everything through, untracked
)

var modeNames = []string{"enforced", "monitor_only", "disabled"}

// String returns OpenSearch's name for the mode, such as "monitor_only".
func (m Mode) String() string {
	if int(m) < len(modeNames) {
		return modeNames[m]
	}
	return fmt.Sprintf("Mode(%d)", m)
}

// MarshalText returns the mode's name.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads a mode's name in any case, with "-" or "_".
func (m *Mode) UnmarshalText(text []byte) error {
	i := slices.Index(modeNames, strings.ReplaceAll(strings.ToLower(strings.TrimSpace(string(text))), "-", "_"))
	if i < 0 {
		return fmt.Errorf("overload: unknown mode %q: want one of %s", text, strings.Join(modeNames, ", "))
	}
	*m = Mode(i)
	return nil
}

// Settings tune a Guard. The defaults need no tuning; change single fields with
// [WithSettings] or [Guard.Update]. A share is a fraction: 0.9 is 90%.
type Settings struct {
	// Mode is Enforced by default.
	Mode Mode

	// Search and Indexing limit what is admitted on each kind of route.
	Search, Indexing Limits

	// Duress says when running tasks may be cancelled.
	Duress Duress

	// Request and Call say which tasks are cancelled then: of the requests
	// behind [Guard.Handler], and of the engine calls behind [Wrap].
	Request, Call Thresholds
}

// Limits decide what is admitted. Over a limit, only the excess is refused.
type Limits struct {
	// QueueDelay is how much of the route's work, in time, may queue for a CPU once
	// there is a standing queue. Bursts may queue for longer, and so may work beside
	// busy background goroutines. The default is 25ms for search and 10ms for
	// indexing; it must be positive.
	QueueDelay time.Duration

	// CPU is the share of its CPU that the process may use, as a rolling
	// average. The default is 1, all of it, which leaves the rest to QueueDelay.
	// Lower it to keep headroom, or when work queues where Go's scheduler cannot
	// see it, as in a worker pool. It must be above 0 and at most 1.
	CPU float64

	// Memory is the share of their room that the route's running tasks may fill
	// before new ones are refused. Their room is what the rest of the process leaves
	// of the memory limit. The default is 0.9 for search and 0.85 for indexing; it
	// must be above 0 and at most 1.
	Memory float64

	// BodyBytes is the largest request body. The default is 10 MiB for search
	// and 100 MiB for indexing; it must be positive.
	BodyBytes int64

	// InFlightBytes is the most that running requests may have read of their bodies
	// in all. The default is 64 MiB for search and 200 MiB for indexing; it must be
	// positive.
	InFlightBytes int64
}

// Duress says when a resource is short.
type Duress struct {
	// CPU is the share of its CPU at which the process is busy. That is duress
	// only while work is kept waiting. The default is 0.9; it must be above 0
	// and at most 1.
	CPU float64

	// Memory is the share of their room that tasks may claim with [AddBytes] before
	// memory is short. Their room is what the rest of the process leaves of the
	// memory limit. The default is 0.7; it must be above 0 and at most 1.
	Memory float64

	// Samples is how many samples in a row, 25ms apart, must agree. The default
	// is 3; it must be positive.
	Samples int
}

// Thresholds say which tasks are cancelled under duress, and how many.
type Thresholds struct {
	// CPU is the CPU time at which a task is cancelled when CPU is short. The
	// default, 0, adapts: five times the mean of recent searches, and at least 50ms.
	CPU time.Duration

	// Bytes is the memory at which a task is cancelled when memory is short. The
	// default, 0, adapts: twice the mean of recent tasks, and at least 0.5% of
	// the memory limit.
	Bytes int64

	// Elapsed is the age at which a task is cancelled if it is using a resource
	// that is short. The default is 45s for requests and 30s for calls; it must be
	// positive.
	Elapsed time.Duration

	// Rate is the cancellations allowed per second, and Ratio those allowed per
	// completed task; one goes ahead if either allows it. The defaults are 3 and
	// 0.1. Rate must be positive, and Ratio from 0 to 1.
	Rate, Ratio float64

	// Burst is how many cancellations can be saved up. The default is 10; it
	// must be positive.
	Burst int
}

func defaultSettings() Settings {
	return Settings{
		Search:   Limits{QueueDelay: 25 * time.Millisecond, CPU: 1, Memory: 0.9, BodyBytes: 10 << 20, InFlightBytes: 64 << 20},
		Indexing: Limits{QueueDelay: 10 * time.Millisecond, CPU: 1, Memory: 0.85, BodyBytes: 100 << 20, InFlightBytes: 200 << 20},
		Duress:   Duress{CPU: 0.9, Memory: 0.7, Samples: 3},
		Request:  Thresholds{Elapsed: 45 * time.Second, Rate: 3, Ratio: 0.1, Burst: 10},
		Call:     Thresholds{Elapsed: 30 * time.Second, Rate: 3, Ratio: 0.1, Burst: 10},
	}
}

func (s *Settings) limits(r task.Route) *Limits {
	return [...]*Limits{task.Search: &s.Search, task.Indexing: &s.Indexing}[r]
}

func (s *Settings) thresholds(k task.Kind) *Thresholds {
	return [...]*Thresholds{task.Request: &s.Request, task.Call: &s.Call}[k]
}

// lateAfter is the wait that is too long for any route.
func (s *Settings) lateAfter() time.Duration { return max(s.Search.QueueDelay, s.Indexing.QueueDelay) }

func (s *Settings) validate() error {
	return errors.Join(
		must(s.Mode <= Disabled, "Mode", s.Mode, "Enforced, MonitorOnly or Disabled"),
		s.Search.validate("Search."),
		s.Indexing.validate("Indexing."),
		mustBeShare("Duress.CPU", s.Duress.CPU),
		mustBeShare("Duress.Memory", s.Duress.Memory),
		mustBePositive("Duress.Samples", s.Duress.Samples),
		s.Request.validate("Request."),
		s.Call.validate("Call."),
	)
}

func (l *Limits) validate(prefix string) error {
	return errors.Join(
		mustBePositive(prefix+"QueueDelay", l.QueueDelay),
		mustBeShare(prefix+"CPU", l.CPU),
		mustBeShare(prefix+"Memory", l.Memory),
		mustBePositive(prefix+"BodyBytes", l.BodyBytes),
		mustBePositive(prefix+"InFlightBytes", l.InFlightBytes),
	)
}

func (t *Thresholds) validate(prefix string) error {
	return errors.Join(
		must(t.CPU >= 0, prefix+"CPU", t.CPU, "positive, or 0 to adapt"),
		must(t.Bytes >= 0, prefix+"Bytes", t.Bytes, "positive, or 0 to adapt"),
		mustBePositive(prefix+"Elapsed", t.Elapsed),
		must(t.Rate > 0 && !math.IsInf(t.Rate, 1), prefix+"Rate", t.Rate, "positive and finite"),
		must(t.Ratio >= 0 && t.Ratio <= 1, prefix+"Ratio", t.Ratio, "from 0 to 1"),
		mustBePositive(prefix+"Burst", t.Burst),
	)
}

func mustBeShare(name string, value float64) error {
	return must(value > 0 && value <= 1, name, value, "above 0 and at most 1 (0.9 is 90%)")
}

func mustBePositive[T ~int | ~int64](name string, value T) error {
	return must(value > 0, name, value, "positive")
}

func must[T any](ok bool, name string, value T, want string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("overload: %s is %v: it must be %s", name, value, want)
}
