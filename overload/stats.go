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
		Request taskStats `json:"search_task"`
		Call    taskStats `json:"search_shard_task"`
		Mode    Mode      `json:"mode"`
	} `json:"search_backpressure"`
	Admission map[string]limitStats `json:"admission_control"`
	Duress    duressStats           `json:"duress"`
}

type taskStats struct {
	Trackers struct {
		CPU     timeStats  `json:"cpu_usage_tracker"`
		Elapsed timeStats  `json:"elapsed_time_tracker"`
		Heap    bytesStats `json:"heap_usage_tracker"`
	} `json:"resource_tracker_stats"`
	Completed     int64 `json:"completion_count"`
	Cancellations struct {
		Count        int64 `json:"cancellation_count"`
		LimitReached int64 `json:"cancellation_limit_reached_count"`
		Lingering    int64 `json:"current_count_post_cancel"`
	} `json:"cancellation_stats"`
}

type timeStats struct {
	Cancellations int64 `json:"cancellation_count"`
	Max           int64 `json:"current_max_millis"`
	Avg           int64 `json:"current_avg_millis"`
	Threshold     int64 `json:"threshold_millis"`
}

type bytesStats struct {
	Cancellations int64 `json:"cancellation_count"`
	Max           int64 `json:"current_max_bytes"`
	Avg           int64 `json:"current_avg_bytes"`
	RollingAvg    int64 `json:"rolling_avg_bytes"`
	Threshold     int64 `json:"threshold_bytes"`
}

type limitStats struct {
	Transport struct {
		Rejections map[string]int64 `json:"rejection_count"`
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
		limit.Transport.Rejections = make(map[string]int64)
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

func (c *class) stats(now census) (s taskStats) {
	times := func(r int) timeStats {
		const ms = int64(time.Millisecond)
		return timeStats{c.cancelledFor[r], now.max[r] / ms, now.mean(r) / ms, c.thresholds[r] / ms}
	}
	s.Trackers.CPU, s.Trackers.Elapsed = times(cpuReason), times(elapsedReason)
	s.Trackers.Heap = bytesStats{
		c.cancelledFor[heapReason], now.max[heapReason], now.mean(heapReason), int64(c.peakBytes.Value), c.thresholds[heapReason],
	}
	s.Completed = c.completed
	s.Cancellations.Count, s.Cancellations.LimitReached, s.Cancellations.Lingering = c.cancelled, c.limitReached, now.lingering
	return s
}

// A census sums up the running tasks of one kind.
type census struct {
	tasks, lingering int64
	sum, max         costs
}

func (c *census) mean(r int) int64 { return c.sum[r] / max(c.tasks, 1) }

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
