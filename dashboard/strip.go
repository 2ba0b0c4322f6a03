package dashboard

import (
	"fmt"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// A strip is a stacked bar chart of an engine's last hours, with a bar for each
// minute. Its fields are SVG paths that rise from the foot, drawn in this order.
type strip struct {
	Answered string // the whole bar
	Other    string // all calls without an answer
	Lost     string // those of them that quality counts as lost
}

func newStrip(w window, days []stats.Day) *strip {
	minutes := w.tallies(days)
	if len(minutes) == 0 {
		return nil
	}
	// Refused calls count, or a suspended engine would look unused.
	asked := func(m tally) float64 { return float64(m.Calls()) + float64(refused(&m.Counts)) }
	most := 1.0
	for _, m := range minutes {
		most = max(most, asked(m))
	}
	const lowest = 0.15 // of the full height, so that a lone call shows beside a busy minute
	var paths [3][]byte
	for _, m := range minutes {
		all := asked(m)
		lost, _ := quality.Lost(&m.Counts)
		left, right := plotSize*w.position(m.Start), plotSize*w.position(m.Start.Add(w.step))
		for i, calls := range [...]float64{all, all - float64(m.ByStatus[engine.StatusOK]), float64(lost)} {
			if calls > 0 {
				height := max(all/most, lowest) * calls / all
				paths[i] = fmt.Appendf(paths[i], "M%.0f,%dv-%.0fH%.0fV%[2]dZ", left, plotSize, plotSize*height, right)
			}
		}
	}
	return &strip{string(paths[0]), string(paths[1]), string(paths[2])}
}

// refused returns how many calls never reached the engine, whatever the cause.
func refused(c *stats.Counts) (calls int64) {
	for _, n := range c.Refused {
		calls += n
	}
	return calls
}
