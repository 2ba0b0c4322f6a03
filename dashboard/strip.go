package dashboard

import (
	"fmt"
	"slices"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

// A strip is an engine's last hours, as a bar for each minute. A bar is as high
// as the minute had calls, and those without an answer are drawn over its foot.
type strip struct {
	Calls, Unanswered string // SVG paths
	Span              string
}

func newStrip(w window, e watch.Engine) *strip {
	minutes := w.minutes(e.Days)
	if len(minutes) == 0 {
		return nil
	}
	calls := make([]float64, len(minutes))
	for i, m := range minutes {
		// Refused calls count, or a resting engine would look unused.
		calls[i] = float64(m.Calls()) + float64(refused(&m.Counts))
	}
	const lowest = 0.15 // of the full height, so that a lone call shows beside a busy minute
	most := max(slices.Max(calls), 1)
	var all, unanswered []byte
	for i, m := range minutes {
		if calls[i] == 0 {
			continue
		}
		left, right := plotSize*w.position(m.Start), plotSize*w.position(m.Start.Add(w.step))
		bar := func(path []byte, height float64) []byte {
			return fmt.Appendf(path, "M%.0f,%dv-%.0fH%.0fV%dZ", left, plotSize, plotSize*height, right, plotSize)
		}
		height := max(calls[i]/most, lowest)
		all = bar(all, height)
		if share, _ := quality.Unanswered.Of(&m.Counts); share > 0 {
			unanswered = bar(unanswered, height*share)
		}
	}
	return &strip{string(all), string(unanswered), w.Span()}
}

// refused returns how many calls never reached the engine, whatever the cause.
func refused(c *stats.Counts) (calls int64) {
	for _, n := range c.Refused {
		calls += n
	}
	return calls
}
