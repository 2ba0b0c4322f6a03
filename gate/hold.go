package gate

import "time"

// A hold is a time in which new calls wait, while the gate watches how the
// overdue ones are answered.
//
// In a queue, each call waits longer than the one sent before it. If the engine
// has only paused or become slower, a call's place makes no difference. So a hold
// fits a line to the latencies, by the calls' numbers.
type hold struct {
	over        chan struct{}
	first, last uint64 // the calls that were waiting when it began

	answers        int
	unanswered     int // calls that have ended without an answer, since the latest one
	quickest       time.Duration
	oldest, newest uint64 // of the answered calls

	x, y, xx, xy, yy float64 // sums of calls' places, and of their latencies in seconds
}

func (h *hold) note(n uint64, latency time.Duration) {
	if h.answers == 0 {
		h.quickest, h.oldest = latency, n
	}
	h.answers++
	h.unanswered = 0
	h.quickest, h.oldest, h.newest = min(h.quickest, latency), min(h.oldest, n), max(h.newest, n)
	x, y := float64(n-h.first), latency.Seconds()
	h.x, h.y, h.xx, h.xy, h.yy = h.x+x, h.y+y, h.xx+x*x, h.xy+x*y, h.yy+y*y
}

// growth returns how much longer the newest answered call takes than the oldest,
// by the line, and whether that stands out from the scatter.
func (h *hold) growth() (growth time.Duration, certain bool) {
	const significant = 9 // the square of Student's t
	n := float64(h.answers)
	xx, xy, yy := h.xx-h.x*h.x/n, h.xy-h.x*h.y/n, h.yy-h.y*h.y/n
	if xx <= 0 {
		return 0, false
	}
	explained := xy * xy / xx
	return time.Duration(xy / xx * float64(h.newest-h.oldest) * float64(time.Second)),
		h.answers > 2 && explained*(n-2) > significant*(yy-explained)
}

func (h *hold) showsQueue(t *timing) bool {
	growth, certain := h.growth()
	return certain && growth > max(t.slack()/8, h.quickest/4)
}

// suggestsQueue is showsQueue on less evidence, such as answers that give way to timeouts.
func (h *hold) suggestsQueue(t *timing) bool {
	growth, _ := h.growth()
	return h.answers > 1 && growth > max(t.slack()/16, h.quickest/4) || h.answers > 0 && h.unanswered > 1
}

// showsNoQueue reports whether the answers have got through half of the calls with
// no growth, or have leapt there, or have got through all.
func (h *hold) showsNoQueue(t *timing) bool {
	growth, _ := h.growth()
	flat := h.answers > 2 && growth < t.slack()/32
	leapt := 4*uint64(h.answers) < h.newest-h.first
	return h.newest >= h.last || 2*h.newest >= h.first+h.last && (flat || leapt)
}
