package main

import (
	"encoding/json"
	"go/build"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/otelsearch/otelsearch/examples/metasearch/stdlib"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/overload"
	"github.com/otelsearch/otelsearch/stats"
)

// TestMain lets the test binary stand in for the server, so that -race covers it too.
func TestMain(m *testing.M) {
	if os.Getenv("METASEARCH_TEST_SERVER") != "" {
		main()
		return
	}
	m.Run()
}

var (
	engineNames = []string{bleveName, namesName, regexpName}

	sharedDocs = sync.OnceValue(func() []stdlib.Doc { return must(stdlib.Load()) })
	loadedOnce = sync.OnceValue(func() map[string]textEngine { return must(newEngines(sharedDocs())) })
)

// sharedEngines returns a map that the test may change.
func sharedEngines() map[string]textEngine { return maps.Clone(loadedOnce()) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// patient keeps a busy test machine from making the guard refuse or cancel.
func patient(s *overload.Settings) {
	const never = 1 << 50
	s.Search.QueueDelay, s.Request.CPU, s.Call.CPU, s.Request.Bytes = never, never, never, never
}

// A process is the server, run as users run it.
type process struct {
	t   testing.TB
	cmd *exec.Cmd
	url string

	mu     sync.Mutex
	output strings.Builder
}

// command returns the server's command, with none of the developer's settings.
func command(t testing.TB, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{"-addr", "127.0.0.1:0"}, args...)...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "OTEL_") || strings.HasPrefix(v, "VALKEY_URL=")
	})
	cmd.Env = slices.Concat(inherited, env, []string{"METASEARCH_TEST_SERVER=1"})
	return cmd
}

func start(t testing.TB, env []string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: command(t, env, args...)}
	p.cmd.Stdout, p.cmd.Stderr = p, p
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = p.cmd.Wait()
		if t.Failed() {
			t.Logf("the server printed:\n%s", p.printed())
		}
	})
	p.url = p.await(`Search +(http://\S+)/`)
	return p
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

func (p *process) printed() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// await waits for the server to print a match, and returns its last group.
func (p *process) await(pattern string) string {
	p.t.Helper()
	var match []string
	valkeytest.Eventually(p.t, "the server prints "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.printed())
		return match != nil
	})
	return match[len(match)-1]
}

// stop signals the server, and returns its exit code.
func (p *process) stop(signal os.Signal) int {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Skipf("cannot send %v: %v", signal, err) // as on Windows
	}
	_ = p.cmd.Wait()
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) search(query string) answer { return searchAt(p.t, p.url, query) }

// searchAt insists on an answer, which a guard on a busy machine may refuse at first.
func searchAt(t testing.TB, baseURL, query string) (a answer) {
	t.Helper()
	status, body := 0, ""
	valkeytest.Eventually(t, "a search is admitted", func() bool {
		status, body = get(t, searchURL(baseURL, query))
		return !refused(status, body)
	})
	if err := json.Unmarshal([]byte(body), &a); err != nil || status != http.StatusOK {
		t.Fatalf("searching for %q: %d %s", query, status, body)
	}
	return a
}

// refused reports whether a search was turned away before it reached any engine.
func refused(status int, body string) bool {
	return status == http.StatusTooManyRequests && strings.Contains(body, "rejected_execution_exception")
}

// smallGoroot returns a GOROOT setting with one package, for a quick start.
func smallGoroot(t *testing.T) string {
	t.Helper()
	root := t.TempDir()
	if err := os.CopyFS(filepath.Join(root, "src", "strings"), os.DirFS(filepath.Join(build.Default.GOROOT, "src", "strings"))); err != nil {
		t.Fatal(err)
	}
	return "GOROOT=" + root
}

func searchURL(base, query string) string { return base + "/search?q=" + url.QueryEscape(query) }

// get is safe in any goroutine.
func get(t testing.TB, url string) (status int, body string) {
	t.Helper()
	resp, err := http.Get(url)
	if err != nil {
		t.Error(err)
		return 0, ""
	}
	defer resp.Body.Close()
	return resp.StatusCode, string(must(io.ReadAll(resp.Body)))
}

// stored returns each engine's totals, over two days in case a test spans midnight.
func stored(t *testing.T, valkeyURL string) map[string]stats.Totals {
	t.Helper()
	reader := must(stats.NewReader(stats.WithURL(valkeyURL)))
	defer reader.Close()
	days, totals := map[string][]stats.Day{}, map[string]stats.Totals{}
	for _, day := range must(reader.Read(t.Context(), stats.Query{Days: 2})).Days {
		days[day.Engine] = append(days[day.Engine], day)
		totals[day.Engine], _ = stats.Sum(days[day.Engine])
	}
	return totals
}

// counted reports whether every engine has exactly n queries in Valkey.
func counted(t *testing.T, valkeyURL string, n int64) bool {
	t.Helper()
	totals := stored(t, valkeyURL)
	return !slices.ContainsFunc(engineNames, func(name string) bool { return totals[name].Queries != n })
}
