// Package memory works out how much room tasks have, and clears their garbage.
//
// Cancelling or refusing frees only what tasks hold. So they are measured against
// the room that the rest of the process leaves them, and not against the limit: a
// steady index that fills most of it puts no task at fault.
package memory

import "github.com/otelsearch/otelsearch/overload/internal/host"

// leastRoom is the share of GOMEMLIMIT that tasks have however full the process is.
// Passing that limit costs collections, but kills nothing.
const leastRoom = 0.1

// Usage is the process's memory against the limit that it would reach first.
type Usage struct {
	Used, Limit int64 // Limit is zero if unknown
	Soft        bool  // the limit is GOMEMLIMIT, so garbage is left out of Used

	Claimed int64 // the part of Used that tasks say they hold
	Gross   int64 // Used, and any garbage that it leaves out
	Fresh   int64 // allocated since the last collection, and so perhaps garbage
}

// Share returns Used as a share of Limit.
func (u Usage) Share() float64 {
	if u.Limit == 0 {
		return 0
	}
	return float64(u.Used) / float64(u.Limit)
}

// Room returns how far work that holds this much of Used could grow in all.
func (u Usage) Room(held int64) int64 {
	room := max(u.Limit-(u.Used-held), 1)
	if u.Soft {
		return max(room, int64(leastRoom*float64(u.Limit)))
	}
	return room
}

// Fills returns the share of its room that work takes which holds this much of Used.
func (u Usage) Fills(held int64) float64 {
	if u.Limit == 0 {
		return 0
	}
	return float64(held) / float64(u.Room(held))
}

// A Meter makes a Usage of each reading. It is not safe for concurrent use.
type Meter struct {
	collections int64
	claimed     int64 // at the last reading
	claimedLive int64 // at the last collection, and so counted as live
}

// Measure takes a reading, and the bytes that tasks say they hold.
func (m *Meter) Measure(r host.Memory, claimed int64) Usage {
	if r.Collections != m.collections {
		m.collections, m.claimedLive = r.Collections, max(m.claimed, claimed)
	}
	m.claimed = claimed

	u := Usage{Used: r.InUse + r.Others, Gross: r.InUse + r.Others, Limit: r.Limit, Fresh: r.InUse - r.Live}
	if r.GoLimit > 0 && (r.Limit == 0 || r.GoLimit+r.Others <= r.Limit) {
		// Go clears garbage before it can do harm. What counts is what its last
		// collection left, and what tasks have taken or let go since.
		u.Soft, u.Limit, u.Gross = true, r.GoLimit, r.InUse
		u.Used = min(max(r.Live-m.claimedLive, 0)+claimed, r.InUse)
	}
	u.Claimed = min(claimed, u.Used)
	return u
}
