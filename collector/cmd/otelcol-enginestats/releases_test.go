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
	"strings"
	"sync"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/testkit/vectors"
	"github.com/otelsearch/otelsearch/stats"
)

// A release is a commit whose programs and data must go on working beside today's.
type release struct {
	*testing.T
	bin string // the directory of its Collector and of testdata/oldapp
}

var builds = map[string]func() (string, error){
	"release 1": sync.OnceValues(func() (string, error) { return build("f98c1540856a692365dc154735abec1c767fc903") }),
	"release 2": sync.OnceValues(func() (string, error) { return build("84b0e3aef02dfedb3a54ce5d808d7abb5ba0bfa3") }),
}

func eachRelease(t *testing.T, test func(t release, d db)) {
	t.Parallel()
	for name, build := range builds {
		t.Run(name, func(t *testing.T) {
			d := startDB(t)
			bin, err := build()
			if errors.Is(err, errNoHistory) {
				t.Skip(err)
			}
			must(t, err)
			test(release{t, bin}, d)
		})
	}
}

var errNoHistory = errors.New("this test builds earlier releases from git, so it needs a clone with its history (git fetch --unshallow)")

// build builds a release's programs, and returns their directory. That stays the
// same between runs, so that go build has little to do.
func build(commit string) (string, error) {
	if out, err := exec.Command("git", "cat-file", "-t", commit).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %w: %s", errNoHistory, err, bytes.TrimSpace(out))
	}
	archive, errArchive := exec.Command("git", "-C", "../../..", "archive", commit).Output()
	cache, errCache := os.UserCacheDir()
	app, errApp := os.ReadFile("testdata/oldapp/main.go")
	if err := errors.Join(errArchive, errCache, errApp); err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "otelsearch-"+commit[:7])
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
}

func startOldCollector(t release, d db) *process {
	t.Helper()
	c := newCollector(t, d.Addr)
	c.program = filepath.Join(t.bin, "otelcol-enginestats")
	c.start()
	return c
}

// An oldApp is a running testdata/oldapp.
type oldApp struct {
	t   *testing.T
	in  io.Writer
	out *json.Decoder
}

func startOldApp(t release, d db, args ...string) oldApp {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), filepath.Join(t.bin, "oldapp"), args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "VALKEY_URL="+d.Addr, "ZONE="+noon.String()), os.Stderr
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	must(t, errors.Join(errIn, errOut, cmd.Start()))
	t.Cleanup(func() { _ = cmd.Wait() })
	return oldApp{t.T, in, json.NewDecoder(out)}
}

// search makes and flushes n calls to brave, and returns its day as the app's release reads it.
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
		d.t.Errorf("today's reader has\n%+v\nand the old one\n%+v", current, old)
	}
	var inHours int64
	for _, hour := range day.Detail.Hours {
		inHours += hour.Calls()
	}
	if got := [...]int64{day.Queries, day.Detail.Calls(), inHours, timedCalls(d, "brave")}; got != [...]int64{calls, calls, calls, calls} {
		d.t.Errorf("the hash, the detail, the hours and the buckets have %v calls, want %d", got, calls)
	}
}

func directly(t testing.TB, d db) sdkmetric.Option {
	t.Helper()
	e, err := exporter.New(exporter.WithURL(d.Addr), exporter.WithLocation(noon))
	must(t, err)
	return sdkmetric.WithReader(exporter.NewReader(e))
}

// wantUntroubled checks that a Collector has refused, held and doubted nothing.
func (p *process) wantUntroubled() {
	p.t.Helper()
	if troubles := p.metric("otelcol_exporter_enginestats_", ""); troubles > 0 {
		p.t.Errorf("the Collector counted %v troubles:\n%s", troubles, p.log())
	}
}

func TestWhatOldReleasesWroteReadsWhole(t *testing.T) {
	eachRelease(t, func(t release, d db) {
		startOldApp(t, d, "-direct").search(100)
		wantSameDay(d, startOldApp(t, d, "-collector", startOldCollector(t, d).grpc).search(100), 200)
	})
}

func TestOldAndNewWritersShareADay(t *testing.T) {
	eachRelease(t, func(t release, d db) {
		old, current := startOldApp(t, d, "-direct"), startApp(t, directly(t, d))
		for round := range int64(3) {
			old.search(2)
			current.search("brave", 6)
			vectors.CountOptional(t, current.MeterProvider, "brave")
			current.flush()
			wantSameDay(d, old.search(2), 10*(round+1))
		}
		vectors.WantOptional(t, d.row("brave", time.Now()), 3)
	})
}

func TestOldAppWorksWithANewCollector(t *testing.T) {
	eachRelease(t, func(t release, d db) {
		c := startCollector(t, d.Addr)
		for _, args := range [][]string{nil, {"-direct"}} {
			d.Do("FLUSHALL")
			old := startOldApp(t, d, append(args, "-collector", c.grpc)...)
			wantSameDay(d, old.search(100), 100)
			wantSameDay(d, old.search(40), 140)
			vectors.WantOptional(t, d.row("brave", time.Now()), 0)
			c.wantUntroubled()
		}
	})
}

func TestNewAppWorksWithAnOldCollector(t *testing.T) {
	eachRelease(t, func(t release, d db) {
		c := startOldCollector(t, d)
		for _, alsoDirectly := range []bool{false, true} {
			d.Do("FLUSHALL")
			opts := []sdkmetric.Option{to(overGRPC(t, c.grpc))}
			if alsoDirectly {
				opts = append(opts, directly(t, d))
			}
			current, reader := startApp(t, opts...), startOldApp(t, d)
			for round := range int64(2) {
				current.search("brave", 7)
				current.fail("brave", 3)
				vectors.CountOptional(t, current.MeterProvider, "brave")
				current.flush()
				wantSameDay(d, reader.search(0), 10*(round+1))
			}
			// The old Collector ignores credits, and leaves the direct writer's alone.
			if got := readToday(d, "brave").Detail.Credits; got != map[bool]int64{true: 2 * int64(schema.Credits)}[alsoDirectly] {
				t.Errorf("also directly: %v; the day has %d credits", alsoDirectly, got)
			}
			c.wantUntroubled()
		}
	})
}

func TestOldAndNewCollectorsShareAnAppAcrossMidnight(t *testing.T) {
	eachRelease(t, func(t release, d db) {
		collectors := []sender{grpcSender(t, startOldCollector(t, d)), grpcSender(t, startCollector(t, d.Addr))}
		for first := range collectors { // which of them opens the new day
			d.Do("FLUSHALL")
			app, name := newInstance(t), engineName(0)
			for i, at := range []time.Time{yesterday, yesterday.Add(time.Second), time.Now(), time.Now().Add(time.Second), time.Now().Add(2 * time.Second)} {
				vectors.CountOptional(t, app.MeterProvider, name)
				must(t, collectors[(first+i)%2](app.export(10, at)))
			}
			if got := [...]int64{d.hash(keyOn(yesterday, name))["queries"], d.hash(today(name))["queries"], timedCalls(d, name)}; got != [...]int64{20, 30, 30} {
				t.Errorf("yesterday, today and today's buckets have %v calls, want 20, 30 and 30", got)
			}
			// The new Collector's next export brings the credits that release 2 ignored.
			// Release 1 drops optional counters from the base, so they may be left out.
			must(t, collectors[1](app.export(0, time.Now().Add(3*time.Second))))
			got, want := d.row(name, yesterday)[schema.Credits]+d.row(name, time.Now())[schema.Credits], 5*int64(schema.Credits)
			if got > want || got < want && !strings.HasSuffix(t.Name(), "release_1") {
				t.Errorf("Collector %d first: the two days have %d credits, want %d", first, got, want)
			}
		}
	})
}

func TestUpgradedCollectorPutsNoEarlierCreditsOnToday(t *testing.T) {
	eachRelease(t, func(t release, d db) {
		old, current := grpcSender(t, startOldCollector(t, d)), startCollector(t, d.Addr)
		app, name := newInstance(t), engineName(0)
		for i, send := range []sender{old, old, grpcSender(t, current), grpcSender(t, current)} {
			vectors.CountOptional(t, app.MeterProvider, name)
			must(t, send(app.export(10, []time.Time{yesterday, time.Now().Add(time.Duration(i) * time.Second)}[min(i, 1)])))
		}
		if day := readToday(d, name); day.Queries != 30 || day.Detail.Credits != int64(schema.Credits) {
			t.Errorf("today has %d queries and %d credits, want 30, and the credits since the upgrade", day.Queries, day.Detail.Credits)
		}
		current.wantLog("counts from this export on")
	})
}
