package quality

import (
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/detect"
	"github.com/otelsearch/otelsearch/quality/internal/prose"
)

// A State is one engine's health in a word.
type State string

// The states.
const (
	Healthy          State = "healthy"
	Degraded         State = "degraded"          // it has an open incident
	Paused           State = "paused"            // an operator has suspended it, which is no cause for an alert
	InsufficientData State = "insufficient_data" // too little history, too few recent calls, or no recent stats
)

// A Report is the result of checking one engine. Its slices are never nil, and
// it decodes from the JSON that it encodes to.
type Report struct {
	Engine   string     `json:"engine"`
	State    State      `json:"state"`
	Findings []Finding  `json:"findings"`
	Unjudged []Unjudged `json:"unjudged"`

	// Down says that the engine answers no call at all. The first finding
	// then says since when, and why.
	Down bool `json:"down"`

	Recent Recent `json:"recent,omitzero"`

	// Recovered are the findings of the incidents that ended in the last 24 hours,
	// the latest of each signal.
	Recovered []Finding `json:"recovered"`

	// Incidents are those of the last [HistoryDays], earliest first. Only the last can be open.
	Incidents []Incident `json:"incidents"`
}

// Recent counts an engine's latest calls: those of the last five minutes or,
// if it has none there, those of the last minute, hour or day that has some.
// While the engine is down it counts the whole outage. It is zero for an engine
// that has had no call since yesterday.
type Recent struct {
	Since      time.Time `json:"since"`
	Calls      int64     `json:"calls"`            // those that [Unanswered] is a share of
	Unanswered int64     `json:"unanswered"`       // how many of them got no answer
	Reason     string    `json:"reason,omitempty"` // the main one; see [MainReason]
}

// A Finding is a signal that is worse than usual, or bad by any standard.
type Finding struct {
	Signal Signal    `json:"signal"`
	Value  float64   `json:"value"`            // as it is now, which may not be how it began
	Usual  float64   `json:"usual"`            // zero if unknown
	Since  time.Time `json:"since"`            // the start of the first bad minute, hour or day
	Until  time.Time `json:"until,omitzero"`   // zero while it lasts
	Reason string    `json:"reason,omitempty"` // for calls without an answer; see [MainReason]
	Text   string    `json:"text"`             // all of the above in one sentence, without the engine's name
}

// Unjudged names a signal that cannot be judged now.
type Unjudged struct {
	Signal Signal `json:"signal"`

	// Reason is "no_detail", "short_history", "few_calls", "stats_stopped",
	// "in_chain", "queries_changed", "little_overlap" or "peer_fell".
	Reason string `json:"reason"`
}

// Why returns the reason as a phrase, such as "too few recent calls".
func (u Unjudged) Why() string { return prose.Gaps[detect.Gap(u.Reason)].Why }

// Needs returns a phrase for what would let the signal be judged, such as "20 calls in a day".
func (u Unjudged) Needs() string { return prose.Gaps[detect.Gap(u.Reason)].Needs }

// A Calibration says how to treat one engine's results when merging them with
// others'. It comes from the engine's health and from what users chose.
type Calibration struct {
	Engine string `json:"engine"`
	State  State  `json:"state"`

	// Weight is from 0.01 to 1. Multiply the engine's votes by it.
	// Neutral is 1: give that to an engine that has no stats.
	Weight float64 `json:"weight"`

	// ScoreScale multiplies the engine's scores so that its usual mean score
	// becomes 1 (or -1). It is 1 when that mean is unknown.
	ScoreScale float64 `json:"score_scale"`

	// Weight is the product of these, each from 0 to 1.
	Reliability float64 `json:"reliability"` // below 1 if many recent calls failed or were off topic
	Health      float64 `json:"health"`      // below 1 while there is a finding, except on empty answers or traffic
	Trust       float64 `json:"trust"`       // learned from the hits that users chose; 1 without feedback
}

// A Stop says that no engine has had stats for longer than the usual traffic
// explains, as when every writer is down or cannot reach Valkey.
type Stop struct {
	Since time.Time `json:"since"` // the end of the last minute, hour or day that has stats
	Text  string    `json:"text"`  // such as "No stats since 16:37 UTC on Sat 2 Jan."
}
