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
		var body struct {
			Nodes struct {
				Local nodeStats `json:"local"`
			} `json:"nodes"`
		}
		body.Nodes.Local = g.stats()
		w.Header().Set("Cache-Control", "no-store")
		writeJSON(w, http.StatusOK, encodeJSON(&body))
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
	st, running := g.monitor.latest(), g.census()
	node := nodeStats{
		Timestamp: time.Now().UnixMilli(),
		Admission: make(map[string]limitStats),
		Duress:    duressStats{st.short.cpu, st.short.memory, st.cpuShare, st.memoryShare, st.wait.Milliseconds()},
	}
	node.Backpressure.Mode = g.Settings().Mode
	for k, out := range [task.NumKinds]*taskStats{&node.Backpressure.Request, &node.Backpressure.Call} {
		counts, now, bounds := &g.tally.cancellations[k], running[k], st.bounds[k]
		times := func(r reason, threshold time.Duration) timeStats {
			const ms = int64(time.Millisecond)
			return timeStats{counts.byReason[r].Load(), now.max[r] / ms, now.mean(r) / ms, threshold.Milliseconds()}
		}
		out.Trackers.CPU = times(cpuReason, bounds.cpu)
		out.Trackers.Elapsed = times(elapsedReason, bounds.elapsed)
		out.Trackers.Heap = bytesStats{
			counts.byReason[heapReason].Load(), now.max[heapReason], now.mean(heapReason), st.meanBytes[k], bounds.bytes,
		}
		out.Completed = st.completed[k]
		out.Cancellations.Count = counts.total.Load()
		out.Cancellations.LimitReached = counts.limitReached.Load()
		out.Cancellations.Lingering = now.lingering
	}
	for l := range admission.NumLimits {
		var out limitStats
		out.Transport.Rejections = make(map[string]int64)
		for route := range task.NumRoutes {
			out.Transport.Rejections[route.String()] = g.tally.rejections[route][l].Load()
		}
		node.Admission["global_"+l.String()] = out
	}
	return node
}

// A census sums up the running tasks of one kind.
type census struct {
	tasks, lingering int64
	sum, max         [numReasons]int64
}

func (c *census) mean(r reason) int64 { return c.sum[r] / max(c.tasks, 1) }

func (g *Guard) census() (all [task.NumKinds]census) {
	tasks := g.tasks.Snapshot(nil)
	now := g.tasks.Now()
	for _, t := range tasks {
		c := &all[t.Kind]
		c.tasks++
		cancellation := t.Cancellation()
		c.lingering += oneIf(cancellation != nil && cancellation.Enforced)
		for r, cost := range [numReasons]int64{cpuReason: int64(t.CPU()), heapReason: t.Bytes(), elapsedReason: int64(now - t.Start)} {
			c.sum[r] += cost
			c.max[r] = max(c.max[r], cost)
		}
	}
	return all
}
