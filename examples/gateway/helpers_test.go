package main

import (
	"bytes"
	"encoding/json"
	"expvar"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// TestMain lets the test binary stand in for the gateway, so that -race covers it too.
func TestMain(m *testing.M) {
	if os.Getenv("GATEWAY_TEST_SERVER") != "" {
		expvar.Publish("Usage", expvar.Func(func() any { return measure() }))
		main()
		return
	}
	m.Run()
}

// A usage is what a replica holds on to.
type usage struct{ Heap, Goroutines uint64 }

func measure() usage {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return usage{memory.HeapAlloc, uint64(runtime.NumGoroutine())}
}

// A mock is an API that counts its requests, bills them, and can be made to fail.
type mock struct {
	requests, billed atomic.Int64
	fault            atomic.Int64 // a status code, or hang; 0 while it is well
}

const hang = -1

// handler bills every request but those that it answers with a failure.
func (m *mock) handler(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		m.requests.Add(1)
		fault := m.fault.Load()
		if fault > 0 {
			w.WriteHeader(int(fault))
			return
		}
		m.billed.Add(credits(query{Language: r.FormValue("lang")}))
		if fault == hang {
			<-r.Context().Done()
			return
		}
		mockAPI(name)(w, r)
	}
}

// A fleet is replicas of the gateway, with all that they talk to.
type fleet struct {
	t        *testing.T
	valkey   *valkeytest.Server
	apis     map[string]*mock
	replicas []*exec.Cmd
	urls     []string
	searches atomic.Int64

	mu    sync.Mutex
	posts []string // to the webhook
}

func startFleet(t *testing.T, replicas int, args ...string) *fleet {
	f := &fleet{t: t, valkey: valkeytest.Start(t), apis: map[string]*mock{"web": {}, "news": {}, "paid": {}}}
	for name, m := range f.apis {
		args = append(args, "-"+name, f.listen(m.handler(name)))
	}
	webhook := f.listen(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.posts = append(f.posts, string(body))
	})
	for range replicas {
		addr, output := valkeytest.FreeAddr(t), new(bytes.Buffer)
		cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{"-addr", addr}, args...)...)
		cmd.Env = append(os.Environ(), "GATEWAY_TEST_SERVER=1", "VALKEY_URL="+f.valkey.Addr, "WEBHOOK_URL="+webhook)
		cmd.Stderr = output
		f.check(cmd.Start())
		t.Cleanup(func() {
			if _ = cmd.Wait(); t.Failed() {
				t.Logf("a replica printed:\n%s", output)
			}
		})
		f.replicas, f.urls = append(f.replicas, cmd), append(f.urls, "http://"+addr)
		valkeytest.Eventually(t, "the replica listens", func() bool { return getJSON("http://"+addr+"/debug/vars", &struct{}{}) == nil })
	}
	return f
}

func (f *fleet) listen(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	f.t.Cleanup(server.Close)
	return server.URL
}

func (f *fleet) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func getJSON[T any](url string, into *T) error {
	resp, err := http.Get(url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return json.NewDecoder(resp.Body).Decode(into)
}

// search asks the replicas in turn, in a language every other time. Its user opens
// the first page that only "news" found, through the next replica.
func (f *fleet) search() (answer fanout.AnswerOf[page]) {
	n := int(f.searches.Add(1))
	if err := getJSON(f.urls[n%len(f.urls)]+"/search?q=sea+otters&lang="+[]string{"", "en"}[n%2], &answer); err != nil {
		f.t.Error(err)
	}
	for _, hit := range answer.Hits {
		if strings.HasPrefix(hit.URL, "https://news.") {
			resp, err := http.PostForm(f.urls[(n+1)%len(f.urls)]+"/chosen", url.Values{"token": {hit.Token}})
			if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
				f.t.Errorf("choosing a hit: %v, %v", resp, err)
			}
			break
		}
	}
	return answer
}

func (f *fleet) posted() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.posts, "\n")
}

// stop ends the replicas, checks that the stats hold each request, refusal and
// credit exactly once, and returns them.
func (f *fleet) stop() []stats.Day {
	for _, cmd := range f.replicas {
		f.check(cmd.Process.Signal(syscall.SIGTERM))
		f.check(cmd.Wait())
	}
	reader, err := stats.NewReader(stats.WithURL(f.valkey.Addr))
	f.check(err)
	defer reader.Close()
	read, err := reader.Read(f.t.Context(), stats.Query{Days: quality.HistoryDays, HourDays: quality.HourDays})
	f.check(err)

	stored := map[string]*stats.Counts{"web": {}, "news": {}, "paid": {}}
	for _, day := range read.Days {
		stored[day.Engine].Add(&day.Detail.Counts)
	}
	for name, c := range stored {
		f.t.Logf("%s: calls %v, refusals %v, in the chain %+v, credits %d", name, c.ByStatus, c.Refused, c.Chained, c.Credits)
		asked := c.Calls()
		for _, refused := range c.Refused {
			asked += refused
		}
		chained := c.Chained.Answered + c.Chained.Refused + c.Chained.Failed + c.Chained.Unaccepted + c.Chained.Late
		f.expect(name+"'s stored calls", c.Calls(), f.apis[name].requests.Load())
		switch name {
		case "paid":
			f.expect("paid's calls and refusals", asked, f.searches.Load())
			fallthrough
		case "web": // which only some searches reach
			f.expect(name+"'s results in the chain", chained, asked)
		case "news":
			f.expect("news's calls and refusals", asked, f.searches.Load())
		}
	}
	f.expect("paid's stored credits", stored["paid"].Credits, f.apis["paid"].billed.Load())
	return read.Days
}

func (f *fleet) expect(what string, got, want int64) {
	f.t.Helper()
	if got != want {
		f.t.Errorf("%s are %d, want %d", what, got, want)
	}
}

// checkRate checks that news has had no more than its five requests a second.
func (f *fleet) checkRate(since time.Time) {
	if got, most := f.apis["news"].requests.Load(), 5*time.Since(since).Seconds()+1; float64(got) > most {
		f.t.Errorf("news got %d requests, and its limit allows %.0f", got, most)
	}
}
