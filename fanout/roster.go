package fanout

import (
	"cmp"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/otelsearch/otelsearch/internal/record"
)

// A roster is the part of a group that does not depend on its types, and that
// the groups made by Only share.
type roster struct {
	config
	members []*member // in order of name

	// byID holds the members, and the engines of those that are chains. It maps a
	// uint32 to a *member, and grows if a decorator hid a chain from New.
	byID     sync.Map
	hasChain atomic.Bool
}

// A member is one engine of a group, or of a chain in a group.
type member struct {
	name   string
	index  int                           // in the roster, unless it is in a chain
	id     uint32                        // stands for the name in tokens
	record atomic.Pointer[record.Record] // where its feedback and agreement are counted
}

// add makes an engine a member. wrapped is the record in which its calls are counted, or nil.
func (r *roster) add(name string, wrapped *record.Record) error {
	if wrapped != nil && wrapped.Name() != name {
		return fmt.Errorf("engine %q was wrapped as %q; the names must match, or its stats and its weight would part", name, wrapped.Name())
	}
	m := &member{name: name, index: len(r.members), id: engineID(name)}
	m.record.Store(wrapped)
	if other, taken := r.byID.LoadOrStore(m.id, m); taken {
		return fmt.Errorf("tokens cannot tell %q from %q; rename one", name, other.(*member).name)
	}
	r.members = append(r.members, m)
	return nil
}

// find returns the member that has an ID, or nil.
func (r *roster) find(id uint32) *member {
	found, _ := r.byID.Load(id)
	m, _ := found.(*member)
	return m
}

// inChain returns the member for a chain's engine, given the record of its calls. It adds
// the member if that is new.
func (r *roster) inChain(counted *record.Record) *member {
	r.hasChain.Store(true)
	id := engineID(counted.Name())
	if m := r.find(id); m != nil {
		return m
	}
	m := &member{name: counted.Name(), id: id}
	m.record.Store(counted)
	_ = r.place(m, counted) // a full provider leaves Wrap's record in use
	r.byID.LoadOrStore(id, m)
	return r.find(id)
}

// findRecords gives every member a record. A user's decorator hides Wrap's provider
// until the first call, but a choice may come before that. So such a member starts
// on a provider that knows its name or a peer's, and [roster.follow] corrects that.
func (r *roster) findRecords() error {
	var peer *record.Record
	for _, m := range r.members {
		if m.record.Load() == nil {
			m.record.Store(record.Named(m.name))
		}
		peer = cmp.Or(peer, m.record.Load())
	}
	for _, m := range r.members {
		if err := r.place(m, cmp.Or(m.record.Load(), peer)); err != nil {
			return err
		}
	}
	return nil
}

// follow moves a member's counters to the provider that counted its call, if any did.
func (r *roster) follow(m *member, counted *record.Record) {
	if counted != nil && !r.metersSet && counted != m.record.Load() {
		_ = r.place(m, counted) // a full provider keeps the old record in use
	}
}

// place puts a member's counters on the provider of WithMeterProvider, or else on that
// of near, or if near is nil on the global one.
func (r *roster) place(m *member, near *record.Record) (err error) {
	var own *record.Record
	if r.metersSet || near == nil {
		own, err = record.For(r.meters, m.name)
	} else {
		own, err = near.Sibling(m.name)
	}
	if err == nil {
		m.record.Store(own)
	}
	return err
}

// weightOf keeps a weight that is negative or no number from upsetting the order.
func (r *roster) weightOf(m *member) float64 {
	w := r.weight(m.name)
	if math.IsNaN(w) || math.IsInf(w, 0) {
		return 1
	}
	return max(w, 0)
}
