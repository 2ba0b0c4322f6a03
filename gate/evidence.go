package gate

import "time"

// A streak of failures shows an outage only if it is beyond chance in two ways. By
// count, it is too long for an engine that fails as often as this one. By time, too
// many of the usual answers are missing: a flood of one bad query adds failures,
// but an outage also takes the answers away.
const (
	leastFailures = 6

	// leastSpan is how long failures must keep coming. A burst's errors come back
	// before its answers do, and a paused process finds all its calls expired at once.
	leastSpan = 500 * time.Millisecond

	// missedAnswers is the silence that an outage must cause, in usual gaps between
	// answers. If those are a Poisson process, one gap in 3,000 is as long by chance.
	missedAnswers  = 8
	longestSilence = 5 * time.Minute

	// badRequestGrace is how long bad requests are the queries' fault. With no answer
	// for longer, they are taken for a dead key, which some providers give a 400 or 422.
	badRequestGrace = time.Minute
)

// A baseline is how an engine ordinarily answers, as moving averages over its answers.
type baseline struct {
	answers  int
	answered instant // when the latest answer came
	sent     instant // when the latest call that has been answered was sent

	gap      time.Duration // between answers
	latency  time.Duration
	last     time.Duration // the latency of the latest few calls that were answered
	failures float64       // between answers
}

// add takes in an answer that ended a streak of so many failures. Samples are
// winsorized, so that an idle night or a batch job moves the averages little.
func (b *baseline) add(now instant, latency time.Duration, failures int) {
	if b.answers++; b.answers == 1 {
		b.latency = latency
	} else {
		b.gap = average(b.gap, min(now-b.answered, b.silence()), b.answers-1, 32)
		b.latency = average(b.latency, min(latency, 4*b.latency+time.Millisecond), b.answers, 512)
	}
	// The last answers to come before a hang are the slowest, so these go by the order of sending.
	if b.answered = now; now-latency >= b.sent {
		if b.settled() {
			b.last = (b.last + latency) / 2
		} else {
			b.last = latency
		}
		b.sent = now - latency
	}

	// This average rises fast and falls slowly, since to underrate it refuses good calls.
	switch change := float64(failures) - b.failures; {
	case change > 0:
		b.failures += change / 4
	case b.failures > 1e-3:
		b.failures += change / 32
	default:
		b.failures = 0 // A subnormal number would slow every answer.
	}
}

// average takes in the n'th sample. It gives their mean until there are memory of them,
// and an exponential moving average from then on.
func average(mean, sample time.Duration, n, memory int) time.Duration {
	if n >= memory { // inlined, this divides by a constant, which is many times quicker
		return mean + (sample-mean)/time.Duration(memory)
	}
	return mean + (sample-mean)/time.Duration(n)
}

// settled reports whether there have been enough answers for the averages to mean much.
func (b *baseline) settled() bool { return b.answers >= 16 }

// silence returns the longest time without an answer that is no cause for alarm.
func (b *baseline) silence() time.Duration {
	return min(max(missedAnswers*b.gap, leastSpan), longestSilence)
}

// silentSince returns when answers began to be missed, if the first call to fail was
// sent at an instant. After a lull, none is due until a latency has passed.
func (b *baseline) silentSince(sent instant) instant {
	if sent-b.answered > b.silence() {
		return sent + b.latency
	}
	return max(sent, b.answered)
}

// trials returns how many calls it takes to be fairly sure of an answer.
func (b *baseline) trials() int { return 1 + int(2*b.failures) }

// A streak is the failures since the last answer.
type streak struct {
	failures   int
	began      instant       // when the engine fell silent
	first      instant       // when the first failure came
	badRequest instant       // when the first bad request came, which is not yet a failure
	patience   time.Duration // the longest deadline that ran out; never if a call failed otherwise
}

// exceeds reports whether s has at least n failures, and more for a flaky engine.
func (s *streak) exceeds(n int, usual *baseline) bool {
	return float64(s.failures) >= float64(n)+leastFailures*usual.failures
}

// showsOutage reports whether s is beyond chance both by count and by time.
func (s *streak) showsOutage(now instant, usual *baseline) bool {
	return s.exceeds(leastFailures, usual) && now-s.first >= leastSpan && now-s.began >= usual.silence()
}
