package usage

import "github.com/otelsearch/otelsearch/overload/internal/host"

// leastRoom is the share of GOMEMLIMIT that tasks have however full the process is.
// Passing that limit costs collections, but kills nothing.
const leastRoom = 0.1

// Memory is the process's memory against the limit that it would reach first.
//
// Cancelling or refusing frees only what tasks hold. So they are measured against
// the room that the rest of the process leaves them, and not against the limit: a
// steady index that fills most of it puts no task at fault.
type Memory struct {
	Used, Limit int64 // Limit is zero if unknown
	Soft        bool  // the limit is GOMEMLIMIT, so garbage is left out of Used

	Claimed int64 // the part of Used that tasks say they hold
	Gross   int64 // Used, and any garbage that it leaves out
	Fresh   int64 // allocated since the last collection, and so perhaps garbage

	collections            int64
	reported, reportedLive int64 // by tasks: now, and at the last collection
}

// next returns the Memory that follows m, given the bytes that tasks report.
func (m *Memory) next(r host.Memory, reported int64) Memory {
	next := Memory{
		Used: r.InUse + r.Others, Gross: r.InUse + r.Others, Limit: r.Limit, Fresh: r.InUse - r.Live,
		collections: r.Collections, reported: reported, reportedLive: m.reportedLive,
	}
	if r.Collections != m.collections {
		next.reportedLive = max(m.reported, reported)
	}
	if r.GoLimit > 0 && (r.Limit == 0 || r.GoLimit+r.Others <= r.Limit) {
		// Go clears garbage before it can do harm. What counts is what its last
		// collection left, and what tasks have taken or let go since.
		next.Soft, next.Limit, next.Gross = true, r.GoLimit, r.InUse
		next.Used = min(max(r.Live-next.reportedLive, 0)+reported, r.InUse)
	}
	next.Claimed = min(reported, next.Used)
	return next
}

// Share returns Used as a share of Limit.
func (m *Memory) Share() float64 {
	if m.Limit == 0 {
		return 0
	}
	return float64(m.Used) / float64(m.Limit)
}

// Part returns a share of Limit in bytes, and at least one.
func (m *Memory) Part(share float64) int64 { return max(int64(share*float64(m.Limit)), 1) }

// Room returns how far work that holds this much of Used could grow in all.
func (m *Memory) Room(held int64) int64 {
	room := max(m.Limit-(m.Used-held), 1)
	if m.Soft {
		return max(room, m.Part(leastRoom))
	}
	return room
}

// Fills returns the share of its room that work takes which holds this much of Used.
func (m *Memory) Fills(held int64) float64 {
	if m.Limit == 0 {
		return 0
	}
	return float64(held) / float64(m.Room(held))
}

// Excess returns by how many bytes tasks exceed a share of their room. The allowance
// is rounded down to whole MiB, so that a tiny share is always exceeded.
func (m *Memory) Excess(share float64) int64 {
	return m.Claimed - int64(share*float64(m.Room(m.Claimed)))>>20<<20
}
