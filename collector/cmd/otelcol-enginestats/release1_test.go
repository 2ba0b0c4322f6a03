package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"sync"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/stats"
)

// release1 is the commit of the first release, whose programs and data must go
// on working beside today's.
const release1 = "f98c1540856a692365dc154735abec1c767fc903"

var errNoHistory = errors.New("this test builds release 1 from git, so it needs a clone with its history (git fetch --unshallow)")

// buildRelease1 builds its Collector and testdata/oldapp, and returns their
// directory. That stays the same between runs, so that go build has little to do.
var buildRelease1 = sync.OnceValues(func() (string, error) {
	if out, err := exec.Command("git", "cat-file", "-t", release1).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %w: %s", errNoHistory, err, bytes.TrimSpace(out))
	}
	archive, errArchive := exec.Command("git", "-C", "../../..", "archive", release1).Output()
	cache, errCache := os.UserCacheDir()
	app, errApp := os.ReadFile("testdata/oldapp/main.go")
	if err := errors.Join(errArchive, errCache, errApp); err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "otelsearch-"+release1[:7])
	appDir := filepath.Join(dir, "collector/cmd/oldapp")
	if err := errors.Join(os.MkdirAll(appDir, 0o755), os.WriteFile(filepath.Join(appDir, "main.go"), app, 0o644)); err != nil {
		return "", err
	}
	extract := exec.Command("tar", "-x")
	extract.Stdin = bytes.NewReader(archive)
	for _, cmd := range []*exec.Cmd{extract, exec.Command("go", "build", "-buildvcs=false", "-o", "bin/", "./collector/cmd/...")} {
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK="+filepath.Join(dir, "go.work"))
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
	}
	return filepath.Join(dir, "bin"), nil
})

func oldProgram(t *testing.T, name string) string {
	t.Helper()
	dir, err := buildRelease1()
	if errors.Is(err, errNoHistory) {
		t.Skip(err)
	}
	must(t, err)
	return filepath.Join(dir, name)
}

func startOldCollector(t *testing.T, d db) *process {
	t.Helper()
	c := newCollector(t, d.Addr)
	c.program = oldProgram(t, "otelcol-enginestats")
	c.start()
	return c
}

// An oldApp is a running testdata/oldapp.
type oldApp struct {
	t   *testing.T
	in  io.Writer
	out *json.Decoder
}

func startOldApp(t *testing.T, d db, args ...string) oldApp {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), oldProgram(t, "oldapp"), args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "VALKEY_URL="+d.Addr, "ZONE="+noon.String()), os.Stderr
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	must(t, errors.Join(errIn, errOut, cmd.Start()))
	t.Cleanup(func() { _ = cmd.Wait() })
	return oldApp{t, in, json.NewDecoder(out)}
}

// search makes and flushes n calls to brave, and returns its day as release 1 reads it.
func (a oldApp) search(n int) (day dayOfRelease1) {
	a.t.Helper()
	_, err := fmt.Fprintln(a.in, n)
	must(a.t, errors.Join(err, a.out.Decode(&day)))
	return day
}

// A dayOfRelease1 has the fields of a stats.Day that release 1 knew.
type dayOfRelease1 struct {
	stats.Totals
	Detail struct {
		countsOfRelease1
		Latency []stats.Bucket
		Hours   []struct {
			Start string
			countsOfRelease1
		}
	}
}

type countsOfRelease1 struct {
	ByStatus                                                [7]int64
	Results, Empty, Partial, OffTopic, LatencyMicros, Score int64
}

// wantSameDay checks that both releases read the same of brave, and that many calls.
func wantSameDay(d db, old dayOfRelease1, calls int64) {
	d.t.Helper()
	var current dayOfRelease1
	day := readToday(d, "brave")
	text, err := json.Marshal(day)
	must(d.t, errors.Join(err, json.Unmarshal(text, &current)))
	if !reflect.DeepEqual(current, old) {
		d.t.Errorf("today's reader has\n%+v\nand release 1's\n%+v", current, old)
	}
	var inHours int64
	for _, hour := range day.Detail.Hours {
		inHours += hour.Calls()
	}
	if got := [...]int64{day.Queries, day.Detail.Calls(), inHours, timedCalls(d, "brave")}; got != [...]int64{calls, calls, calls, calls} {
		d.t.Errorf("the hash, the detail, the hours and the buckets have %v calls, want %d", got, calls)
	}
}

func directly(t *testing.T, d db) sdkmetric.Option {
	t.Helper()
	e, err := exporter.New(exporter.WithURL(d.Addr), exporter.WithLocation(noon))
	must(t, err)
	return sdkmetric.WithReader(exporter.NewReader(e))
}

func TestWhatRelease1WroteReadsWhole(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	startOldApp(t, d, "-direct").search(100)
	wantSameDay(d, startOldApp(t, d, "-collector", startOldCollector(t, d).grpc).search(100), 200)
}

func TestOldAndNewWritersShareADay(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	old, current := startOldApp(t, d, "-direct"), startApp(t, directly(t, d))
	for round := range int64(3) {
		old.search(2)
		current.search("brave", 5)
		current.fail("brave", 1)
		current.flush()
		wantSameDay(d, old.search(2), 10*(round+1))
	}
	if got := readToday(d, "brave").Detail.ByReason[engine.ReasonNetwork]; got != 3 {
		t.Errorf("the day has %d network failures, want release 1 to have kept all 3", got)
	}
}

func TestOldAppWorksWithANewCollector(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"alone": nil, "and writes directly too": {"-direct"}} {
		t.Run(name, func(t *testing.T) {
			d := startDB(t)
			c := startCollector(t, d.Addr)
			old := startOldApp(t, d, append(args, "-collector", c.grpc)...)
			wantSameDay(d, old.search(100), 100)
			wantSameDay(d, old.search(40), 140)
			if troubles := c.metric("otelcol_exporter_enginestats_", ""); troubles > 0 {
				t.Errorf("the Collector counted %v troubles:\n%s", troubles, c.log())
			}
		})
	}
}

func TestNewAppWorksWithAnOldCollector(t *testing.T) {
	t.Parallel()
	for name, alsoDirectly := range map[string]bool{"alone": false, "and writes directly too": true} {
		t.Run(name, func(t *testing.T) {
			d := startDB(t)
			c := startOldCollector(t, d)
			opts := []sdkmetric.Option{to(overGRPC(t, c.grpc))}
			if alsoDirectly {
				opts = append(opts, directly(t, d))
			}
			current, reader := startApp(t, opts...), startOldApp(t, d)
			for round := range int64(2) {
				current.search("brave", 7)
				current.fail("brave", 3)
				current.flush()
				wantSameDay(d, reader.search(0), 10*(round+1))
			}
			if troubles := c.metric("otelcol_exporter_enginestats_", ""); troubles > 0 {
				t.Errorf("the Collector counted %v troubles:\n%s", troubles, c.log())
			}
		})
	}
}

func TestOldAndNewCollectorsShareAnAppAcrossMidnight(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	collectors := []sender{grpcSender(t, startOldCollector(t, d)), grpcSender(t, startCollector(t, d.Addr))}
	for first := range collectors { // which of them opens the new day
		d.Do("FLUSHALL")
		app := newInstance(t)
		for i, at := range []time.Time{yesterday, yesterday.Add(time.Second), time.Now(), time.Now().Add(time.Second), time.Now().Add(2 * time.Second)} {
			must(t, collectors[(first+i)%2](app.export(10, at)))
		}
		name := engineName(0)
		if got := [...]int64{d.hash(keyOn(yesterday, name))["queries"], d.hash(today(name))["queries"], timedCalls(d, name)}; got != [...]int64{20, 30, 30} {
			t.Errorf("yesterday, today and today's buckets have %v calls, want 20, 30 and 30", got)
		}
	}
}
