// Package schema defines, once, the instruments that a call feeds and the
// columns that their points are stored in. It knows no OTel or Valkey type, so
// the recorder, the exporter, the Collector and the reader can all share it.
//
// docs/instruments.md and docs/storage.md describe it for other programs.
package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/otelsearch/otelsearch/engine"
)

// Scope is the instrumentation scope of every instrument below.
const Scope = "github.com/otelsearch/otelsearch"

// Attribute keys.
const (
	WriterKey   = "search.writer.id" // on the scope: tells one source of running totals from another
	EngineKey   = "search.engine.name"
	StatusKey   = "search.status"
	ReasonKey   = "search.reason"
	CauseKey    = "search.refusal.cause"
	OverflowKey = "otel.metric.overflow" // the SDK's mark on series past its cardinality limit
)

// The instruments that are not in Counters.
const (
	Duration = "search.engine.duration"
	State    = "search.engine.state"
)

// A Counter is a cumulative instrument that fills consecutive columns, one for
// each value of its attribute.
type Counter struct {
	Name, Unit, Description string

	Key    string   // the attribute that tells its series apart, if it has several
	Values []string // that attribute's values, in column order
	First  Column
}

// Counters are all the counters, the required ones first.
var Counters = []Counter{
	{
		Name: "search.engine.calls", Unit: "{call}", Description: "Calls dispatched to the engine.",
		Key: StatusKey, Values: statusNames, First: OK,
	},
	{
		Name: "search.engine.results", Unit: "{result}", Description: "Results returned.",
		First: Results,
	},
	{
		Name: "search.engine.flagged", Unit: "{call}", Description: "Answers that were empty, partial or off topic.",
		Key: "search.flag", Values: []string{"empty", "partial", "off_topic"}, First: Empty,
	},
	{
		Name: "search.engine.time", Unit: "us", Description: "Time spent in calls.",
		First: Micros,
	},
	{
		Name: "search.engine.truncated_time", Unit: "ms", Description: "Time spent in calls, each truncated to whole milliseconds.",
		First: Millis,
	},
	{
		Name: "search.engine.score", Unit: "{thousandth}", Description: "Magnitude of the calls' mean scores, each truncated to thousandths.",
		Key: "search.score.sign", Values: []string{"positive", "negative"}, First: ScorePositive,
	},
	{
		Name: "search.engine.failures", Unit: "{call}", Description: "Failed calls whose reason is known.",
		Key: ReasonKey, Values: namesUpTo[engine.Reason](engine.NumReasons)[1:], First: ReasonColumn(engine.ReasonNone + 1),
	},
	{
		Name: "search.engine.refusals", Unit: "{call}", Description: "Calls refused before dispatch.",
		Key: CauseKey, Values: namesUpTo[engine.Cause](engine.NumCauses), First: firstRefusal,
	},
	{
		Name: "search.engine.feedback", Unit: "{millionth}", Description: "Wins plus losses (shown), and wins (chosen), when a chosen hit is compared with those near it.",
		Key: "search.feedback", Values: []string{"shown", "chosen"}, First: Shown,
	},
	{
		Name: "search.engine.agreement", Unit: "{result}", Description: "Top places compared with other engines' answers, and those whose result a peer also returned.",
		Key: "search.agreement", Values: []string{"compared", "agreed"}, First: Compared,
	},
	{
		Name: "search.engine.credits", Unit: "{credit}", Description: "Credits that the provider bills.",
		First: Credits,
	},
	{
		Name: "search.engine.tenant_losses", Unit: "{call}", Description: "Calls that failed or were refused because of one tenant's key.",
		Key: "search.tenant.loss", Values: []string{"auth", "quota", "rate_limited", "blocked", "bad_request", "refused"}, First: TenantAuth,
	},
	{
		Name: "search.engine.backup", Unit: "{call}", Description: "Calls with a query that an earlier engine of a chain could not answer, and how they ended.",
		Key: "search.backup", Values: []string{"calls", "ok", "empty", "off_topic"}, First: BackupCalls,
	},
	{
		Name: "search.engine.chained", Unit: "{search}", Description: "Searches in which a chain used the engine's answer, or passed it over.",
		Key: "search.chain.result", Values: []string{"answered", "refused", "failed", "unaccepted", "late"}, First: ChainAnswered,
	},
	{
		Name: "search.engine.paused", Unit: "{call}", Description: "Calls refused because an operator had suspended the engine.",
		First: Paused,
	},
}

var statusNames = namesUpTo[engine.Status](int(NumStatuses))

func namesUpTo[E interface {
	~uint8
	fmt.Stringer
}](n int) (names []string) {
	for i := range n {
		names = append(names, E(i).String())
	}
	return names
}

// FindCounter returns the counter with that name, or nil.
func FindCounter(name string) *Counter {
	for i := range Counters {
		if Counters[i].Name == name {
			return &Counters[i]
		}
	}
	return nil
}

// Optional reports whether the counter's series are sent only once they are not zero,
// so that nothing waits for a sender that lacks them. The others are required.
func (c *Counter) Optional() bool { return c.First >= NumCounts }

// Width returns how many series the counter has for each engine.
func (c *Counter) Width() Column { return Column(max(len(c.Values), 1)) }

// MaxWidth is the most series that one instrument has for each engine.
const MaxWidth = int(engine.NumReasons) - 1

// SeriesLimit is the cardinality limit that leaves room for every engine in one
// instrument, and for the SDK's overflow series.
const SeriesLimit = MaxEngines*MaxWidth + 1

// Column returns the column of the series whose Key attribute has that value.
func (c *Counter) Column(value string) (Column, bool) {
	if c.Key == "" {
		return c.First, true
	}
	i := slices.Index(c.Values, value)
	return c.First + Column(i), i >= 0
}

// AllCounters has a bit for each column of the required counters.
const AllCounters = 1<<NumCounts - 1

// MissingCounters names the required counters that have a column whose bit is not in seen.
func MissingCounters(seen uint64) (names []string) {
	for _, c := range Counters {
		if columns := uint64(1<<c.Width()-1) << c.First; !c.Optional() && seen&columns != columns {
			names = append(names, c.Name)
		}
	}
	return names
}

// ParseStatus is the inverse of engine.Status.String.
func ParseStatus(name string) (engine.Status, bool) {
	i := slices.Index(statusNames, name)
	return engine.Status(i), i >= 0
}

// MaxEngines is how many names one meter provider can have.
const MaxEngines = 10_000

// CheckName reports why name cannot be part of a key. Braces would move the
// key's cluster slot away from its siblings'.
func CheckName(name string) error {
	const maxBytes = 128
	switch {
	case name == "":
		return errors.New("is empty")
	case len(name) > maxBytes:
		return fmt.Errorf("has %d bytes; the limit is %d", len(name), maxBytes)
	case !utf8.ValidString(name):
		return fmt.Errorf("%q is not valid UTF-8", name)
	case strings.ContainsAny(name, "{}"):
		return fmt.Errorf("%q contains a brace", name)
	case strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return fmt.Errorf("%q contains an unprintable character", name)
	}
	return nil
}
