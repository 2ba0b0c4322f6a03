package writer

import (
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// A phase says what a day needs next. A day is unopened only at first, and then
// moves among the other three.
type phase int

const (
	// The day before must be sealed first, and this one is not sent until it is.
	unopened phase = iota
	// Valkey may lack something: the day has grown, or its last write failed.
	due
	// Valkey has acknowledged everything. The day is only resent now and then.
	written
	// The last write met a damaged key. It is tried again like a due day, but the
	// next day does not wait for it.
	blocked
)

// A day is one stream's totals for one date. Its rows are packed, which takes a
// fraction of the memory.
type day struct {
	stream *stream
	start  time.Time
	writer string // the id that it is stored under
	phase  phase

	steps   []store.Step // one for each minute that is not acknowledged; the last has the totals
	grownAt time.Time    // has a monotonic reading, so setting the clock does not age the day

	acked   string        // the totals that Valkey last acknowledged
	receipt store.Receipt // from that acknowledgement
	unsure  bool          // Valkey may have counted more than acked
}

// totals returns the day's row so far.
func (d *day) totals() *schema.Row {
	if len(d.steps) == 0 {
		return new(schema.RowOf(d.acked))
	}
	return new(schema.RowOf(d.steps[len(d.steps)-1].Totals))
}

// grow adds growth to a minute of the day.
func (d *day) grow(minute int, growth *schema.Row, keptMinutes int) {
	totals := d.totals()
	if n := len(d.steps); n > 0 && d.steps[n-1].Minute == minute {
		d.steps = d.steps[:n-1]
	} else if n > 0 {
		short := totals.WithoutBuckets() // only the last step needs them
		d.steps[n-1].Totals = schema.Pack(short[:])
	}
	totals.Add(growth)
	d.steps = append(d.steps, store.Step{Minute: minute, Totals: schema.Pack(totals[:])})
	d.coarsen(keptMinutes)
	d.grownAt = time.Now()
	d.makeDue()
}

// coarsen leaves one step for each hour of all but the last keptMinutes steps, so
// that an outage of any length takes bounded memory.
func (d *day) coarsen(keptMinutes int) {
	for i := len(d.steps) - keptMinutes - 1; i >= 0 && !d.steps[i].HourOnly; i-- {
		d.steps[i].HourOnly = true
	}
	for i := len(d.steps) - keptMinutes - 1; i > 0; i-- {
		if d.steps[i-1].Minute/60 == d.steps[i].Minute/60 {
			d.steps = slices.Delete(d.steps, i-1, i)
		}
	}
}

// makeDue marks a written day to be sent again.
func (d *day) makeDue() {
	if d.phase == written {
		d.phase = due
	}
}

// introduced reports whether the day knows its ledger's epoch, which it learns from
// an empty write before it sends any totals. If a later reply is lost, an unchanged
// epoch proves that the stored mark still shows whether those totals were counted.
func (d *day) introduced() bool { return d.receipt != store.Receipt{} }

// write returns the request that brings Valkey up to date, or that introduces the day.
func (d *day) write() store.Write {
	w := store.Write{
		Stream: store.Stream{Writer: d.writer, Engine: d.stream.id.Engine}, Day: d.start,
		Steps: slices.Clone(d.steps), Acked: d.acked, Receipt: d.receipt, Sure: !d.unsure,
	}
	if len(d.steps) == 0 || !d.introduced() {
		w.Steps = []store.Step{{Totals: d.acked}}
	}
	return w
}

// fail notes that a write of these totals ended in an error. Unless the server
// refused it, they may have been counted all the same.
func (d *day) fail(totals string, r store.Result) {
	d.phase = due
	if !store.IsOutage(r.Err) {
		d.phase = blocked
	}
	d.unsure = d.unsure || !r.Refused && totals != d.acked
}

// acknowledge notes that Valkey has these totals. The day may have grown since they were sent.
func (d *day) acknowledge(totals string) {
	acked := schema.RowOf(totals)
	d.steps = slices.DeleteFunc(d.steps, func(s store.Step) bool {
		row := schema.RowOf(s.Totals)
		return row.Above(&acked) == schema.Row{}
	})
	d.acked, d.unsure, d.phase = totals, false, due
	if len(d.steps) == 0 {
		d.phase, d.steps = written, nil
	}
}
