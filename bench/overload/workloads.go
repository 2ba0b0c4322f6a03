//go:build linux

package main

import (
	"fmt"
	"time"
)

// A workload is a mix of traffic, and the server that it is sent to.
type workload struct {
	about    string
	streams  []stream      // the first is the one that should get through
	good     time.Duration // how soon a good answer comes; 100ms if zero
	cpus     string        // the server's; "0" if empty
	env      []string
	dialEach bool // no connection is used twice
	conns    int  // opened beforehand, where dialling would take all of the generator's core
}

// A stream is Poisson arrivals of one kind of search; see search for the query.
type stream struct {
	name, query string
	rate        float64       // a second; zero sends just one, at the start
	burst       int           // how many come with each arrival; one if zero
	share       float64       // of the run, from its start; all of it if zero
	patience    time.Duration // 5s if zero
	leftOpen    bool          // the run ends without waiting for its answers
}

var (
	cheap   = stream{name: "cheap", query: "burn=2ms", rate: 200}
	heavy   = stream{name: "heavy", query: "burn=10s", rate: 2}
	flood   = stream{name: "cheap", query: "burn=2ms", rate: 1500}
	waiting = stream{name: "waiting", query: "wait=3s", rate: 100}
	crowd   = stream{name: "waiting", query: "wait=10s", rate: 1000, patience: 15 * time.Second, leftOpen: true}
	lone    = stream{name: "heavy", query: "burn=4s", patience: 15 * time.Second}
)

func (s stream) at(rate float64) stream { s.rate = rate; return s }
func (s stream) of(query string) stream { s.query = query; return s }

var workloads = map[string]workload{
	"heavy":   {about: "200 cheap/s, and 2/s that would burn 10s", streams: []stream{cheap, heavy}},
	"flood":   {about: "1,500 cheap/s, three times capacity", streams: []stream{flood}},
	"waiting": {about: "200 cheap/s, and 100/s that only wait 3s", streams: []stream{cheap, waiting}},

	"hoard": {
		about:   "200 cheap/s, and 2/s that would hoard 1 GiB at 100 MiB/s, under GOMEMLIMIT=512MiB",
		streams: []stream{cheap, heavy.of("hoard=1024&pace=10ms")}, env: []string{"GOMEMLIMIT=512MiB"},
	},
	"hoard-fast": {
		about:   "the same, hoarding as fast as they can",
		streams: []stream{cheap, heavy.of("hoard=1024")}, env: []string{"GOMEMLIMIT=512MiB"},
	},
	"lone":         {about: "one search that burns 4s, and nothing else", streams: []stream{lone}, good: 15 * time.Second},
	"lone-split":   {about: "the same on four goroutines", streams: []stream{lone.of("burn=4s&split=4")}, good: 15 * time.Second},
	"lone-trickle": {about: "2 cheap/s, and one search that burns 4s", streams: []stream{cheap.at(2), lone}},
	"recovery": {
		about:   "200 cheap/s, and 1,300 more for the first half",
		streams: []stream{cheap, {name: "flood", query: "burn=2ms", rate: 1300, share: 0.5}},
	},
	"idle": {about: "nothing"},

	"busy":        {about: "400 cheap/s, 80% of capacity", streams: []stream{cheap.at(400)}},
	"flood-mild":  {about: "600 cheap/s, 1.2 times capacity", streams: []stream{cheap.at(600)}},
	"flood-split": {about: "1,500 cheap/s, each on four goroutines", streams: []stream{flood.of("burn=2ms&split=4")}},
	"flood-late":  {about: "1,500 cheap/s, each waiting 10ms before it burns", streams: []stream{flood.of("wait=10ms&burn=2ms")}},
	"flood-dial":  {about: "1,500 cheap/s, each on a new connection", streams: []stream{flood}, dialEach: true},
	"background":  {about: "200 cheap/s beside a goroutine that never rests", streams: []stream{cheap}, env: []string{"BACKGROUND=1"}},
	"flood-heavy": {about: "1,500 cheap/s, and 2/s that would burn 10s", streams: []stream{flood, heavy}},

	"reindex":      {about: "20/s of 0.2ms beside eight busy goroutines; good within 500ms", streams: []stream{tiny}, env: reindex, good: slowGood},
	"reindex-busy": {about: "200 cheap/s beside them; good within 1s", streams: []stream{cheap}, env: reindex, good: time.Second},
	"reindex-late": {about: "20/s that wait 5ms and burn 0.2ms beside them; good within 500ms", streams: []stream{tiny.of("wait=5ms&burn=200us")}, env: reindex, good: slowGood},
	"coroutines": {
		about:   "200 cheap/s, 2 heavy/s, and 10/s that wait 3s with a suspended iter.Pull",
		streams: []stream{cheap, heavy, waiting.of("pull&wait=3s").at(10)},
	},
	"bursts": {
		about:   "20/s that wait 100ms, and a burst of 100 more each second, beside a job that works half of the time; good within 500ms",
		streams: []stream{tiny.of("wait=100ms"), {name: "burst", query: "wait=100ms", rate: 1, burst: 100}},
		env:     []string{"BACKGROUND=1", "SHIFT=10ms"}, good: slowGood,
	},

	"index-75":    {about: "20/s that hold 3 MiB, beside an index at 75% of GOMEMLIMIT=512MiB", streams: []stream{holding}, env: indexOf(75)},
	"index-92":    {about: "20/s that hold 3 MiB, beside an index at 92%", streams: []stream{holding}, env: indexOf(92)},
	"index-101":   {about: "20/s that hold 3 MiB, beside an index at 101%", streams: []stream{holding}, env: indexOf(101)},
	"index-idle":  {about: "nothing, beside an index at 92%", env: indexOf(92)},
	"index-hoard": {about: "20/s that hold 3 MiB and 2/s that would hoard 1 GiB, beside an index at 92%", streams: []stream{holding, heavy.of("hoard=1024&pace=10ms")}, env: indexOf(92)},

	"flood-3ms":   {about: "1,000/s of 3ms, three times capacity", streams: []stream{cheap.of("burn=3ms").at(1000)}},
	"flood-0.2ms": {about: "15,000/s of 0.2ms", streams: []stream{cheap.of("burn=200us").at(15000)}, conns: 6000},
	"heavy-0.2ms": {about: "2,000/s of 0.2ms, and 2/s that would burn 10s", streams: []stream{cheap.of("burn=200us").at(2000), heavy}},

	"busy-50ms":  {about: "12/s of 50ms, 60% of capacity; good within 500ms", streams: []stream{slow.at(12)}, good: slowGood},
	"flood-50ms": {about: "60/s of 50ms; good within 500ms", streams: []stream{slow.at(60)}, good: slowGood},
	"heavy-50ms": {about: "8/s of 50ms, and 1/s that would burn 10s; good within 500ms", streams: []stream{slow.at(8), heavy.at(1)}, good: slowGood},

	"flood-2cores": {about: "3,000 cheap/s on two cores, shared with the generator", streams: []stream{cheap.at(3000)}, cpus: "0,1"},
	"heavy-2cores": {about: "400 cheap/s and 4 heavy/s on two cores, shared with the generator", streams: []stream{cheap.at(400), heavy.at(4)}, cpus: "0,1"},

	"waiting-10k":       {about: "200 cheap/s, and 10,000 calls waiting", streams: []stream{cheap, crowd}},
	"heavy-10k":         {about: "200 cheap/s, 2 heavy/s, and 10,000 calls waiting", streams: []stream{cheap, heavy, crowd}},
	"heavy-10k-timeout": {about: "the same, with each heavy search under a timeout of its own", streams: []stream{cheap, heavy.of("burn=10s&timeout=1m"), crowd}},
}

var (
	slow    = stream{name: "slow", query: "burn=50ms"}
	tiny    = stream{name: "tiny", query: "burn=200us", rate: 20}
	holding = stream{name: "holding", query: "hoard=3&pace=10ms", rate: 20}

	reindex = []string{"BACKGROUND=8"}
)

// indexOf returns the environment of a server whose index fills a part of its memory limit.
func indexOf(percent int) []string {
	return []string{"GOMEMLIMIT=512MiB", fmt.Sprint("INDEX=", 512*percent/100)}
}

const slowGood = 500 * time.Millisecond
