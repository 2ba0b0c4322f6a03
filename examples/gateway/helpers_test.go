package main

import (
	"bytes"
	"encoding/json"
	_ "expvar" // shows the soak test each replica's memory
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// TestMain lets the test binary stand in for the gateway, so that -race covers it too.
func TestMain(m *testing.M) {
	if os.Getenv("GATEWAY_TEST_SERVER") != "" {
		main()
		return
	}
	m.Run()
}

// An api is a mock that counts its requests, and can be made to fail.
type api struct {
	requests atomic.Int64
	fault    atomic.Pointer[http.HandlerFunc]
}

func (a *api) fail(fault http.HandlerFunc) { a.fault.Store(&fault) }
func (a *api) mend()                       { a.fault.Store(nil) }

// A fleet is replicas of the gateway, with all that they talk to.
type fleet struct {
	t        *testing.T
	valkey   *valkeytest.Server
	apis     map[string]*api
	replicas []*exec.Cmd
	urls     []string
	searches atomic.Int64

	mu    sync.Mutex
	posts []string // to the webhook
}

func startFleet(t *testing.T, replicas int, valkeyConfig ...string) *fleet {
	f := &fleet{t: t, valkey: valkeytest.Start(t, valkeyConfig...), apis: map[string]*api{"web": {}, "news": {}, "paid": {}}}
	var args []string
	for name, a := range f.apis {
		args = append(args, "-"+name, f.listen(func(w http.ResponseWriter, r *http.Request) {
			a.requests.Add(1)
			if fault := a.fault.Load(); fault != nil {
				(*fault)(w, r)
			} else {
				mockAPI(name)(w, r)
			}
		}))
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
		cmd.Stderr, webhook = output, "" // one replica posts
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

// search asks the replicas in turn. Its user opens the first page that only
// "web" found, through the next replica.
func (f *fleet) search() (answer fanout.Answer) {
	n := int(f.searches.Add(1))
	if err := getJSON(f.urls[n%len(f.urls)]+"/search?q=sea+otters", &answer); err != nil {
		f.t.Error(err)
	}
	for _, hit := range answer.Hits {
		if strings.HasPrefix(hit.URL, "https://web.") {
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

// stop ends the replicas, checks that each search is in every engine's stats
// exactly once, as a call or as a refusal, and returns those stats.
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

	counted := map[string]int64{}
	for _, day := range read.Days {
		f.t.Logf("%s: %d requests arrived; stored %d calls %v and refusals %v",
			day.Engine, f.apis[day.Engine].requests.Load(), day.Queries, day.Detail.ByStatus, day.Detail.Refused)
		counted[day.Engine] += day.Queries
		for _, refused := range day.Detail.Refused {
			counted[day.Engine] += refused
		}
	}
	for name := range f.apis {
		if counted[name] != f.searches.Load() {
			f.t.Errorf("%s has %d of %d searches", name, counted[name], f.searches.Load())
		}
	}
	return read.Days
}
