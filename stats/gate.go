package stats

import (
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// A Gate is what package gate has stored about one engine.
type Gate struct {
	Engine     string      `json:"engine"`
	Suspension *Suspension `json:"suspension,omitempty"` // nil unless the engine is being rested
	Quotas     []Quota     `json:"quotas,omitempty"`
}

// A Suspension is a time in which an engine gets only trial calls.
type Suspension struct {
	Since  time.Time     `json:"since"`
	Until  time.Time     `json:"until"` // when the next trial call may go
	Status engine.Status `json:"status"`
	Reason engine.Reason `json:"reason"`
}

// A Quota is a declared number of calls for a day or a month.
type Quota struct {
	Period  string    `json:"period"` // "day" or "month"
	Limit   int64     `json:"limit"`
	Left    int64     `json:"left"`
	Resets  time.Time `json:"resets"`
	RunsOut time.Time `json:"runs_out,omitzero"` // at the pace so far; zero if it lasts until Resets
}
