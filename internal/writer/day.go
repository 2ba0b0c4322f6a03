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
	start  time.Time
	writer string // the id that it is stored under
	phase  phase

	steps   []step    // one for each minute that is not acknowledged; the last has the totals
	changes int       // how often it has grown; tells which steps a write covered
	grownAt time.Time // has a monotonic reading, so setting the clock does not age the day

	acked   string        // the totals that Valkey last acknowledged
	receipt store.Receipt // from that acknowledgement
	offered string        // the highest totals that Valkey may have taken
}

type step struct {
	store.Step
	change int // the day's changes when the step last grew
}

// totals returns the day's row so far.
func (d *day) totals() string {
	if len(d.steps) == 0 {
		return d.acked
	}
	return d.steps[len(d.steps)-1].Totals
}

// grow adds growth to a minute of the day.
func (d *day) grow(minute int, growth *schema.Row, keptMinutes int) {
	totals := schema.RowOf(d.totals())
	if n := len(d.steps); n > 0 && d.steps[n-1].Minute == minute {
		d.steps = d.steps[:n-1]
	} else if n > 0 {
		short := totals.WithoutBuckets() // only the last step needs them
		d.steps[n-1].Totals = schema.Pack(short[:])
	}
	totals.Add(growth)
	d.changes++
	d.steps = append(d.steps, step{store.Step{Minute: minute, Totals: schema.Pack(totals[:])}, d.changes})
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

// shrink subtracts a row from the day's totals, down to zero, and returns the part
// that it could not subtract. The calls that remain move to the last step's minute.
func (d *day) shrink(by schema.Row) (rest schema.Row) {
	totals := schema.RowOf(d.totals())
	if n := len(d.steps); n > 0 && by != (schema.Row{}) {
		left := totals.Above(&by)
		d.steps = d.steps[n-1:]
		d.steps[0].Totals = schema.Pack(left[:])
	}
	return by.Above(&totals)
}

// introduced reports whether the day knows its ledger's epoch, which it learns from
// an empty write before it sends any totals. If a later reply is lost, an unchanged
// epoch proves that the stored mark still shows whether those totals were counted.
func (d *day) introduced() bool { return d.receipt != store.Receipt{} }

// write returns the request that brings Valkey up to date, or that introduces the day.
func (d *day) write(engine string) store.Write {
	w := store.Write{
		Stream: store.Stream{Writer: d.writer, Engine: engine}, Day: d.start,
		Acked: d.acked, Receipt: d.receipt, Sure: d.offered == d.acked,
	}
	if len(d.steps) == 0 || !d.introduced() {
		w.Steps = []store.Step{{Totals: d.acked}}
		return w
	}
	for _, s := range d.steps {
		w.Steps = append(w.Steps, s.Step)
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
	if !r.Refused && totals != d.acked {
		d.offered = totals
	}
}

// acknowledge notes that Valkey has the totals as of that many changes.
func (d *day) acknowledge(totals string, changes int) {
	d.acked, d.offered = totals, totals
	d.steps = slices.DeleteFunc(d.steps, func(s step) bool { return s.change <= changes })
	d.phase = due
	if len(d.steps) == 0 {
		d.phase, d.steps = written, nil
	}
}

// backlog returns the calls that are not acknowledged.
func (d *day) backlog() int64 {
	if len(d.steps) == 0 {
		return 0
	}
	totals, acked := schema.RowOf(d.totals()), schema.RowOf(d.acked)
	return totals.Calls() - acked.Calls()
}
