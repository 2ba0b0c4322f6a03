package quality

import (
	"slices"
	"time"
)

// A State is the verdict on one engine.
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

	// Recovered are the faults that ended in the last 24 hours, the latest of
	// each signal.
	Recovered []Finding `json:"recovered"`

	// Incidents are all those of the history, earliest first. Only the last can be open.
	Incidents []Incident `json:"incidents"`
}

// Recent counts an engine's latest calls: those of the last five minutes or,
// if it has none there, those of the last minute, hour or day that has some.
// While the engine is down it counts the whole outage.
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
	Until  time.Time `json:"until,omitzero"`   // when the fault ended; zero while it lasts
	Reason string    `json:"reason,omitempty"` // for calls without an answer; see [MainReason]
	Text   string    `json:"text"`             // all of the above in one sentence, without the engine's name
}

// Unjudged names a signal on which the stats allow no verdict.
type Unjudged struct {
	Signal Signal `json:"signal"`
	Reason string `json:"reason"` // a phrase, such as "too few recent calls"
}

// Why a signal was not judged.
const (
	noDetail     = "the six fields do not tell it"
	shortHistory = "too little history"
	fewCalls     = "too few recent calls"
	statsStopped = "the stats have stopped"
)

// Needs returns a phrase for what would allow a verdict, such as "20 calls in a day".
func (u Unjudged) Needs() string {
	switch u.Reason {
	case noDetail:
		return "calls recorded by otelsearch's exporter or Collector"
	case shortHistory:
		return "100 calls over two minutes or more; a week, for traffic and for six-field hashes"
	case fewCalls:
		return "20 calls in a day"
	case statsStopped:
		return "a writer that reaches this Valkey"
	default:
		return "fan-outs in which at least three engines return some of the same pages"
	}
}

// A Stop says that no engine has had stats for longer than the usual traffic
// explains, as when every writer is down or cannot reach Valkey.
type Stop struct {
	Since time.Time `json:"since"` // the end of the last minute, hour or day that has stats
	Text  string    `json:"text"`  // such as "No stats since 16:37 UTC on Sat 2 Jan."
}

// stopped marks every signal that has no finding as unknown.
func (r *Report) stopped() {
	r.Unjudged = r.Unjudged[:0]
	for _, s := range Signals() {
		if !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Signal == s }) {
			r.Unjudged = append(r.Unjudged, Unjudged{s, statsStopped})
		}
	}
}
