package gate_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/logtest"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/stats"
)

const gateKeys = "engine_stats_gate:{engine_stats}:"

// charged waits until Valkey has counted want credits.
func charged(t *testing.T, url string, want int64) {
	t.Helper()
	valkeytest.Eventually(t, fmt.Sprint(want, " credits are charged"), func() bool {
		q := storedQuota(t, name, stats.WithURL(url))
		return q.Limit > 0 && q.Limit-q.Left == want
	})
}

// useUp calls until at least so many credits are billed, and then some more.
func useUp(t *testing.T, p *provider, buyers []buyer, least int64, next func() order) {
	t.Helper()
	valkeytest.Eventually(t, "the quota is used", func() bool {
		exhaust(buyers, next)
		return p.billed() >= least
	})
	exhaust(buyers, next)
}

// useAllLimits goes through each part of the script. Operators read at readURL.
func useAllLimits(t *testing.T, url, readURL string) {
	p, log := new(provider), new(logtest.Log)
	limits := gate.Limits{PerSecond: 500, PerMinute: 1000, PerHour: 1000, PerDay: 60, PerMonth: 1 << 62}
	first := newGate(t, gate.WithURL(url), gate.WithLogger(log.Logger()), gate.WithLimits(name, limits))
	buy := p.behind(t, first, "web")
	for i := range 20 {
		o := order{Charge: engine.Charge{Account: name, Requests: 2, Credits: 2}, cost: 1}
		if i%10 == 0 {
			o.fails = traffic.ErrServer
		}
		_ = buy.within(time.Minute, o)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if q := storedQuota(t, "web", stats.WithURL(readURL)); q.Left != 42 || q.Account != name {
		t.Fatalf("operators see %+v\n%s", q, log)
	}
	useUp(t, p, p.buyers(t, 2, limits, gate.WithURL(url), gate.WithLogger(log.Logger())), 60, plainOrder)
	if p.billed() != 60 || log.Count("NOPERM")+log.Count("ERR") > 0 {
		t.Errorf("%d credits of 60 were billed\n%s", p.billed(), log)
	}
}

func TestPrefixesKeepQuotasApart(t *testing.T) {
	t.Parallel()
	addr, p := valkeytest.Start(t).Addr, new(provider)
	useUp(t, p, p.buyers(t, 1, gate.Limits{PerDay: 5}, gate.WithURL(addr)), 5, plainOrder)
	useUp(t, p, p.buyers(t, 1, gate.Limits{PerDay: 7}, gate.WithURL(addr), gate.WithPrefix("shop:")), 12, plainOrder)
	if q := storedQuota(t, name, stats.WithURL(addr), stats.WithPrefix("shop")); p.billed() != 12 || q.Limit != 7 {
		t.Errorf("%d calls were made, and operators see %+v", p.billed(), q)
	}
}

func TestAnEvictionReopensNoQuota(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"records", "accounts", "members", "replica:*", "*"} {
		t.Run(pattern, func(t *testing.T) {
			server, p, limits := valkeytest.Start(t), new(provider), gate.Limits{PerMonth: 100}
			old := p.buyers(t, 1, limits, gate.WithURL(server.Addr))
			useUp(t, p, old, 100, plainOrder)
			keys, _ := server.Do("KEYS", gateKeys+pattern).AsStrSlice()
			server.Do(append([]string{"DEL"}, keys...)...)
			if pattern == "*" { // only the old replica knows, and it has no calls
				charged(t, server.Addr, 100)
			} else if q := storedQuota(t, name, stats.WithURL(server.Addr)); q.Limit != 100 || q.Left != 0 {
				t.Errorf("operators see %+v", q)
			}
			exhaust(p.buyers(t, 1, limits, gate.WithURL(server.Addr)), plainOrder)
			if exhaust(old, plainOrder); p.billed() != 100 {
				t.Errorf("%d calls of 100 were made", p.billed())
			}
		})
	}
}

// TestOneCallProcess is the program that oneCallProcesses runs. It exits without Close.
func TestOneCallProcess(t *testing.T) {
	url := os.Getenv("ONE_CALL_VALKEY")
	if url == "" {
		t.Skip("this is run by other tests")
	}
	quota, _ := strconv.ParseInt(os.Getenv("ONE_CALL_QUOTA"), 10, 64)
	var o order
	if wait, err := time.ParseDuration(os.Getenv("ONE_CALL_WAIT")); err == nil {
		o.fails = &engine.HTTPError{StatusCode: 429, RetryAfter: wait}
	}
	if refused(new(provider).buyers(t, 1, gate.Limits{PerMonth: quota}, gate.WithURL(url))[0].within(time.Minute, o)) {
		os.Exit(4)
	}
	os.Exit(3)
}

// oneCallProcesses runs n processes, so many at a time, and returns how many sent their call.
func oneCallProcesses(t *testing.T, n, together int, env ...string) int64 {
	t.Helper()
	var sent atomic.Int64
	var all errgroup.Group
	all.SetLimit(together)
	for range n {
		all.Go(func() error {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestOneCallProcess$")
			cmd.Env = append(os.Environ(), env...)
			out, err := cmd.CombinedOutput()
			if code := cmd.ProcessState.ExitCode(); code == 3 {
				sent.Add(1)
			} else if code != 4 {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		})
	}
	if err := all.Wait(); err != nil {
		t.Fatal(err)
	}
	return sent.Load()
}

func TestProcessesThatMakeOneCallKeepToTheQuota(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		processes, quota int
		roundTrip        time.Duration
	}{{200, 50, 70 * ms}, {30, 7, 400 * ms}} {
		far := valkeytest.Distant(t, valkeytest.Start(t).Addr, c.roundTrip)
		if sent := oneCallProcesses(t, c.processes, 20, "ONE_CALL_VALKEY="+far, fmt.Sprint("ONE_CALL_QUOTA=", c.quota)); sent != int64(c.quota) {
			t.Errorf("%+v: %d were sent", c, sent)
		}
	}
}

func TestProcessesThatMakeOneCallKeepANamedWait(t *testing.T) {
	t.Parallel()
	env := []string{"ONE_CALL_VALKEY=" + valkeytest.Distant(t, valkeytest.Start(t).Addr, 20*ms), "ONE_CALL_QUOTA=1000", "ONE_CALL_WAIT=1h"}
	sent := oneCallProcesses(t, 20, 1, env...) + oneCallProcesses(t, 180, 10, env...)
	if t.Logf("%d of 200 were sent", sent); sent > 5 {
		t.Fail()
	}
}

func TestProcessesThatExitWithoutCloseHoldNothingBack(t *testing.T) {
	t.Parallel()
	addr, p := valkeytest.Start(t).Addr, new(provider)
	sent := oneCallProcesses(t, 20, 5, "ONE_CALL_VALKEY="+addr, "ONE_CALL_QUOTA=2000")
	if useUp(t, p, p.buyers(t, 1, gate.Limits{PerMonth: 2000}, gate.WithURL(addr)), 1980, plainOrder); sent != 20 || p.billed() != 1980 {
		t.Errorf("%d and then %d calls were made", sent, p.billed())
	}
}

func TestACallThatCannotWaitForValkeyIsChargedOnce(t *testing.T) {
	t.Parallel()
	for _, deadline := range []time.Duration{180 * ms, 60 * ms} {
		addr, p := valkeytest.Start(t).Addr, new(provider)
		buyers := p.buyers(t, 1, gate.Limits{PerDay: 200}, gate.WithURL(valkeytest.Distant(t, addr, 100*ms)))
		valkeytest.Eventually(t, "the quota is used", func() bool {
			traffic.Load{PerSecond: 200, For: 500 * ms, Deadline: deadline}.Run(ordering(buyers, plainOrder))
			return p.billed() >= 200
		})
		if charged(t, addr, 200); p.billed() != 200 {
			t.Errorf("%d calls of 200 were made", p.billed())
		}
	}
}

func TestAServerThatStartsWhileValkeyHangsSoonGoesByItsShare(t *testing.T) {
	t.Parallel()
	server, p, log := valkeytest.Start(t), new(provider), new(logtest.Log)
	thaw := server.Freeze()
	buy := p.buyers(t, 1, gate.Limits{PerDay: 70}, gate.WithURL(server.Addr), gate.WithLogger(log.Logger()))
	valkeytest.Eventually(t, "Valkey is away", func() bool { return log.Count("cannot use Valkey for its limits") > 0 })
	if exhaust(buy, plainOrder); p.billed() != 70/7 || log.Count("no answer in time") != 1 { // long before connecting times out
		t.Errorf("%d calls were made\n%s", p.billed(), log)
	}
	thaw()
	charged(t, server.Addr, p.billed())
}

func TestALostReplyIsChargedOnce(t *testing.T) {
	t.Parallel()
	addr, p := valkeytest.Start(t).Addr, new(provider)
	proxy := valkeytest.StartProxy(t, addr)
	buy := p.buyers(t, 1, gate.Limits{PerDay: 1000}, gate.WithURL(proxy.Addr))[0]
	for _, fault := range []valkeytest.Fault{valkeytest.Pass, valkeytest.DropReply, valkeytest.Delay, valkeytest.Cut, valkeytest.DropReply} {
		proxy.Set(fault)
		if err := buy.within(time.Minute, order{Charge: engine.Charge{Credits: 7}}); err != nil {
			t.Fatal(err)
		}
		charged(t, addr, p.billed())
	}
	proxy.DeliverLate()
	if q := storedQuota(t, name, stats.WithURL(addr)); q.Left != 1000-35 {
		t.Errorf("after a late message, %d are left", q.Left)
	}
}

func TestTwentyReplicasUseAPlanThroughARestartOfValkey(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		quota, killAt int64
		away          bool // for long enough to use every share
		crashes       bool // perhaps between two replies
	}{{3000, 1000, true, false}, {2000, 1500, false, false}, {2000, 500, true, true}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			server, p, random := valkeytest.Start(t), new(provider), rand.New(rand.NewPCG(1, 1))
			next := func() order {
				o := order{Charge: engine.Charge{Credits: 2}, cost: 1 + random.Int64N(2), takes: 10 * ms}
				if random.IntN(5) == 0 {
					o.fails = traffic.ErrServer
				}
				return o
			}
			buyers := p.buyers(t, 20, gate.Limits{PerMonth: c.quota}, gate.WithURL(server.Addr))
			done := make(chan struct{})
			go func() {
				defer close(done)
				exhaust(buyers, next)
			}()
			for p.billed() < c.killAt {
				time.Sleep(ms)
			}
			if !c.crashes {
				server.Do("CLIENT", "PAUSE", "60000", "WRITE")
				server.Do("PING") // by now every script that ran has been answered
			}
			if server.Kill(); c.away {
				<-done
				if n := p.billed(); n < c.killAt+(c.quota-c.killAt)/4 {
					t.Errorf("only %d credits were used when the shares ran out", n)
				}
			}
			server.Start()
			<-done
			useUp(t, p, buyers, c.quota*99/100, next)
			if t.Logf("%d of %d credits were billed", p.billed(), c.quota); p.billed() > c.quota {
				t.Fail()
			}
		})
	}
}

func TestAReplicaThatIsCutOffSpendsOnlyItsShareAndReportsIt(t *testing.T) {
	t.Parallel()
	addr, p, log := valkeytest.Start(t).Addr, new(provider), new(logtest.Log)
	proxy, limits := valkeytest.StartProxy(t, addr), gate.Limits{PerDay: 302}
	connected := p.buyers(t, 2, limits, gate.WithURL(addr))
	err := errors.Join(connected[0].within(time.Minute, order{}), connected[1].within(time.Minute, order{}))
	cutOff := p.buyers(t, 1, limits, gate.WithURL(proxy.Addr), gate.WithLogger(log.Logger()))
	if err := errors.Join(err, cutOff[0].within(time.Minute, order{fails: traffic.ErrServer})); err != nil && !errors.Is(err, traffic.ErrServer) {
		t.Fatal(err)
	}
	charged(t, addr, 2)
	proxy.Set(valkeytest.Hang)
	if exhaust(cutOff, plainOrder); p.billed() != 2+300/5 || log.Count("cannot use Valkey for its limits") != 1 {
		t.Errorf("%d calls were made\n%s", p.billed(), log)
	}
	proxy.Set(valkeytest.Pass)
	charged(t, addr, p.billed())
	if useUp(t, p, append(connected, cutOff...), 302, plainOrder); p.billed() != 302 {
		t.Errorf("%d calls of 302 were made", p.billed())
	}
}

func TestAQuotaThatAFailoverSetsBackIsMended(t *testing.T) {
	t.Parallel()
	server, p, limits := valkeytest.Start(t), new(provider), gate.Limits{PerDay: 100}
	survivor := p.buyers(t, 1, limits, gate.WithURL(server.Addr))[0]
	_ = survivor.within(time.Minute, order{})
	keys, _ := server.Do("KEYS", gateKeys+"*").AsStrSlice()
	dumps := map[string]string{}
	for _, key := range keys {
		dumps[key], _ = server.Do("DUMP", key).ToString()
	}
	gone := newGate(t, gate.WithURL(server.Addr), gate.WithLimits(name, limits))
	_ = p.behind(t, gone, name).within(time.Minute, order{Charge: engine.Charge{Credits: 30}})
	_ = gone.Close()
	_ = survivor.within(time.Minute, order{Charge: engine.Charge{Credits: 10}})
	for key, dump := range dumps {
		server.Do("RESTORE", key, "0", dump, "REPLACE")
	}
	if useUp(t, p, []buyer{survivor}, 100, plainOrder); p.billed() != 100 {
		t.Errorf("%d credits of 100 were billed", p.billed())
	}
}

func TestABriefProcessStoresNothingForAccountsThatItDoesNotUse(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	opts := []gate.Option{gate.WithURL(server.Addr)}
	for i := range 100 {
		opts = append(opts, gate.WithLimits(fmt.Sprint("e", i), gate.Limits{PerMonth: 1000}))
	}
	for range 100 {
		g := newGate(t, opts...)
		if err := errors.Join(new(provider).behind(t, g, "e0").within(time.Minute, order{}), g.Close()); err != nil {
			t.Fatal(err)
		}
	}
	keys, _ := server.Do("KEYS", gateKeys+"replica:*").AsStrSlice()
	parts, _ := server.Do("HLEN", keys[0]).AsInt64()
	used, _ := server.Do("HSTRLEN", gateKeys+"accounts", "account:e0").AsInt64()
	unused, _ := server.Do("HSTRLEN", gateKeys+"accounts", "account:e1").AsInt64()
	if parts != 1 || used > 1500 || unused > 400 {
		t.Errorf("a process stores %d parts; the used account takes %d bytes, and another %d", parts, used, unused)
	}
}

func TestCommandsAreInProportionToCalls(t *testing.T) {
	const engines, replicas, calls = 1000, 20, 2000
	server, p := valkeytest.Start(t), new(provider)
	opts := []gate.Option{gate.WithURL(server.Addr)}
	for i := range engines {
		opts = append(opts, gate.WithLimits(fmt.Sprint("e", i), gate.Limits{PerMonth: 1e6}))
	}
	count := func(pattern string) (sum float64) {
		info, _ := server.Do("INFO", "commandstats").ToString()
		for _, m := range regexp.MustCompile(`cmdstat_`+pattern+`:calls=(\d+)`).FindAllStringSubmatch(info, -1) {
			n, _ := strconv.ParseFloat(m[1], 64)
			sum += n
		}
		return sum
	}
	var buyers []buyer
	for i := range replicas {
		g := newGate(t, opts...)
		for range calls / replicas {
			buyers = append(buyers, p.behind(t, g, fmt.Sprint("e", rand.N(engines))))
		}
		valkeytest.Eventually(t, "the replica has declared its quotas", func() bool { return count("time") >= float64((i+1)*engines) })
	}
	server.Do("CONFIG", "RESETSTAT")
	for _, buy := range buyers {
		if err := buy.within(time.Minute, order{}); err != nil {
			t.Fatal(err)
		}
	}
	scripts, commands := count("eval(?:sha)?")/calls, count(`\w+`)/calls
	if t.Logf("a call takes %.2f scripts, and %.1f commands with theirs", scripts, commands); scripts > 1.5 || commands > 20 {
		t.Fail()
	}
}

// release2Dir keeps one test from extracting files while another compiles them.
var release2Dir sync.Mutex

// startRelease2 builds testdata/release2 against that release, and returns a function
// that has it make calls.
func startRelease2(t *testing.T, addr string) (call func(n int) (passed int64)) {
	const commit = "84b0e3a"
	release2Dir.Lock()
	defer release2Dir.Unlock()
	archive, err := exec.Command("git", "-C", "..", "archive", commit).Output()
	if err != nil {
		t.Skip("this test builds release 2 from git, so it needs a clone with its history: ", err)
	}
	cache, errCache := os.UserCacheDir()
	dir := filepath.Join(cache, "otelsearch-limits-"+commit) // the same each time, so that go build has little to do
	source, errSource := os.ReadFile("testdata/release2/main.go")
	if err := errors.Join(errCache, errSource, os.MkdirAll(dir+"/caller", 0o755), os.WriteFile(dir+"/caller/main.go", source, 0o644)); err != nil {
		t.Fatal(err)
	}
	extract := exec.Command("tar", "-x")
	extract.Stdin = bytes.NewReader(archive)
	for _, cmd := range []*exec.Cmd{extract, exec.Command("go", "build", "-buildvcs=false", "-o", "bin/", "./caller")} {
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, dir+"/bin/caller")
	cmd.Env = append(os.Environ(), "VALKEY_URL="+addr)
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	t.Cleanup(func() { stop(); _ = cmd.Wait() })
	if err := errors.Join(errIn, errOut, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	return func(n int) (passed int64) {
		fmt.Fprintln(in, n)
		if _, err := fmt.Fscan(out, &passed); err != nil {
			t.Fatal(err)
		}
		return passed
	}
}

func TestWhatRelease2CountsStillCounts(t *testing.T) {
	t.Parallel()
	server, p := valkeytest.Start(t), new(provider)
	old := startRelease2(t, server.Addr)
	byOld := old(100)
	charged(t, server.Addr, 100)

	renewsOn := time.Now().UTC().AddDate(0, 0, 10).Day() // which release 2 could not be told
	buyers := p.buyers(t, 2, gate.Limits{PerMonth: 300, RenewsOn: renewsOn}, gate.WithURL(server.Addr))
	for i := range 40 {
		_ = buyers[i%2].within(time.Minute, order{Charge: engine.Charge{Credits: 2}})
		byOld += old(1)
	}
	charged(t, server.Addr, 220)
	if q := storedQuota(t, name, stats.WithURL(server.Addr)); byOld != 140 || q.Resets.Day() != renewsOn {
		t.Errorf("release 2 made %d calls, and operators see %+v", byOld, q)
	}
	useUp(t, p, buyers, 300-byOld, plainOrder)
	if byOld += old(10); byOld+p.billed() != 300 {
		t.Errorf("release 2 spent %d of 300, and this one %d", byOld, p.billed())
	}
}
