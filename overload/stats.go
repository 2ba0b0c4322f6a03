package overload

import (
	"net/http"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/admission"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

// StatsHandler returns a handler that serves the Guard's state as JSON, in the
// shape of OpenSearch's _nodes/stats/search_backpressure,admission_control, with
// the one node "local". To that it adds duress, the thresholds in force, and the
// tasks that are still running after their cancellation.
func (g *Guard) StatsHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		writeJSON(w, http.StatusOK, map[string]map[string]nodeStats{"nodes": {"local": g.stats()}})
	})
}

type nodeStats struct {
	Timestamp    int64 `json:"timestamp"`
	Backpressure struct {
		Request classStats `json:"search_task"`
		Call    classStats `json:"search_shard_task"`
		Mode    Mode       `json:"mode"`
	} `json:"search_backpressure"`
	Admission map[string]limitStats `json:"admission_control"`
	Duress    duressStats           `json:"duress"`
}

type figures = map[string]int64

type classStats struct {
	Trackers      map[string]figures `json:"resource_tracker_stats"`
	Completed     int64              `json:"completion_count"`
	Cancellations figures            `json:"cancellation_stats"`
}

type limitStats struct {
	Transport struct {
		Rejections figures `json:"rejection_count"`
	} `json:"transport"`
}

type duressStats struct {
	CPU         bool    `json:"cpu"`
	Memory      bool    `json:"memory"`
	CPUUsage    float64 `json:"cpu_usage"`
	MemoryUsage float64 `json:"memory_usage"`
	QueueDelay  int64   `json:"queue_delay_millis"`
}

func (g *Guard) stats() nodeStats {
	node := nodeStats{Timestamp: time.Now().UnixMilli(), Admission: make(map[string]limitStats)}
	for l := range admission.NumLimits {
		var limit limitStats
		limit.Transport.Rejections = make(figures)
		for route := range task.NumRoutes {
			limit.Transport.Rejections[route.String()] = g.routes[route].rejections[l].Load()
		}
		node.Admission["global_"+l.String()] = limit
	}
	requests, calls := g.census(task.Request), g.census(task.Call)

	m := &g.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	node.Backpressure.Request = m.classes[task.Request].stats(requests)
	node.Backpressure.Call = m.classes[task.Call].stats(calls)
	node.Backpressure.Mode = g.Settings().Mode
	node.Duress = duressStats{m.short.cpu.Load(), m.short.memory.Load(), m.cpuShare, m.sample.Memory.Share(), m.sample.Wait.Milliseconds()}
	return node
}

func (c *class) stats(now census) classStats {
	trackers := make(map[string]figures)
	for r, reason := range reasons {
		trackers[reason.key+"_tracker"] = figures{
			"cancellation_count":         c.cancelledFor[r],
			"current_max_" + reason.unit: now.max[r] / reason.perUnit,
			"current_avg_" + reason.unit: now.sum[r] / max(now.tasks, 1) / reason.perUnit,
			"threshold_" + reason.unit:   c.thresholds[r] / reason.perUnit,
		}
	}
	trackers["heap_usage_tracker"]["rolling_avg_bytes"] = int64(c.peakBytes.Value)
	return classStats{trackers, c.completed, figures{
		"cancellation_count": c.cancelled, "cancellation_limit_reached_count": c.limitReached, "current_count_post_cancel": now.lingering,
	}}
}

// A census sums up the running tasks of one kind.
type census struct {
	tasks, lingering int64
	sum, max         costs
}

func (g *Guard) census(k task.Kind) (c census) {
	running, now := g.tasks.Running(), g.tasks.Now()
	for _, t := range running {
		if t.Kind != k {
			continue
		}
		c.tasks++
		if cancellation := t.Cancellation(); cancellation != nil && cancellation.Enforced {
			c.lingering++
		}
		for r, cost := range costsOf(t, now) {
			c.sum[r] += cost
			c.max[r] = max(c.max[r], cost)
		}
	}
	return c
}
