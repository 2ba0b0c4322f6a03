package valkeyconn_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t *testing.T, url string) *valkeyconn.Conn {
	conn := must(valkeyconn.Open(url))
	t.Cleanup(conn.Close)
	return conn
}

func ping(ctx context.Context, conn *valkeyconn.Conn) error {
	client, err := conn.Client(ctx)
	if err != nil {
		return err
	}
	return client.Do(ctx, client.B().Ping().Build()).Error()
}

func startSentinel(t *testing.T, primary *valkeytest.Server) *valkeytest.Server {
	s := valkeytest.New(t, "sentinel monitor stats 127.0.0.1 "+valkeytest.Port(primary.Addr)+" 1")
	s.Start("--sentinel")
	return s
}

func TestFrozenFirstAddressCostsNoTime(t *testing.T) {
	t.Parallel()
	primary, nodes := valkeytest.Start(t), valkeytest.StartCluster(t)
	first, second := startSentinel(t, primary), startSentinel(t, primary)
	first.Freeze()
	nodes[0].Freeze()

	// The wait for the first would outlast the test's own.
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	for _, url := range []string{first.Addr + "?master_set=stats&addr=" + second.Addr, nodes[0].Addr + "?addr=" + nodes[1].Addr} {
		if _, err := open(t, url+"&dial_timeout=1m").Client(ctx); err != nil {
			t.Error(err)
		}
	}
}

func TestLoneFrozenSentinelIsAnError(t *testing.T) {
	t.Parallel()
	sentinel := startSentinel(t, valkeytest.Start(t))
	sentinel.Freeze()
	if err := ping(t.Context(), open(t, sentinel.Addr+"?master_set=stats")); err == nil {
		t.Error("connected")
	}
}

func TestUnknownMasterSetIsNamed(t *testing.T) {
	t.Parallel()
	err := ping(t.Context(), open(t, startSentinel(t, valkeytest.Start(t)).Addr+"?master_set=other"))
	if err == nil || !strings.Contains(err.Error(), "No such master") {
		t.Error(err)
	}
}

func TestLonePasswordLogsIn(t *testing.T) {
	t.Parallel()
	if err := ping(t.Context(), open(t, "redis://hunter2@"+valkeytest.Start(t, "requirepass hunter2").Addr)); err != nil {
		t.Error(err)
	}
}

func TestServerThatQuotesThePasswordIsNotRepeated(t *testing.T) {
	t.Parallel()
	server := valkeytest.New(t, "requirepass hunter2")
	server.Program = "redis-server"
	server.Start()
	url := "redis://:hunter2@" + server.Addr
	connected := open(t, url)
	if err := ping(t.Context(), connected); err != nil {
		t.Fatal(err)
	}
	server.Kill()
	server.Config = append(server.Config, `rename-command AUTH ""`, `rename-command HELLO ""`)
	server.Start()

	// The error comes from connecting, or from a command that has to reconnect.
	for _, conn := range []*valkeyconn.Conn{open(t, url), connected} {
		var err error
		valkeytest.Eventually(t, "the server answers", func() bool {
			err = ping(t.Context(), conn)
			return err != nil && strings.Contains(err.Error(), "unknown command 'AUTH'")
		})
		if strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	}
}

// Each sentinel names a primary of its own, so the port tells which is heeded.
func TestSentinelThatFreezesIsLeftForAnother(t *testing.T) {
	t.Parallel()
	sentinels, url := map[string]*valkeytest.Server{}, ""
	for _, before := range []string{"", "?master_set=stats&write_timeout=1s&addr="} {
		primary := valkeytest.Start(t)
		sentinel := startSentinel(t, primary)
		sentinels[valkeytest.Port(primary.Addr)], url = sentinel, url+before+sentinel.Addr
	}
	client := valkeytest.Client(t, url)
	port := func() string {
		config, _ := client.Do(t.Context(), client.B().ConfigGet().Parameter("port").Build()).AsStrMap()
		return config["port"]
	}
	var first string
	valkeytest.Eventually(t, "a primary answers", func() bool { first = port(); return first != "" })
	sentinels[first].Freeze()
	valkeytest.Eventually(t, "the other sentinel is heeded", func() bool { now := port(); return now != "" && now != first })
}

func TestScriptThatCannotBeLoadedIsTriedOnce(t *testing.T) {
	t.Parallel()
	for config, want := range map[string]string{`rename-command EVAL ""`: "disabled", "user default on nopass ~* +@all -eval": "NOPERM"} {
		server := valkeytest.Start(t, config)
		calls := slices.Repeat([]valkeyconn.Invocation{{Keys: []string{"k"}}}, 100)
		for _, reply := range open(t, server.Addr).Run(t.Context(), valkeyconn.NewScript("return {}"), calls) {
			if !reply.Refused || !strings.Contains(reply.Err.Error(), want) {
				t.Fatalf("%s: got %+v", config, reply)
			}
		}
		if !server.Says("cmdstat_evalsha:calls=199,", "INFO", "commandstats") {
			t.Errorf("%s: want one round that finds the script missing, and one that tries to load it", config)
		}
	}
}

// With valkey-go's default options, a client notices only a context's deadline.
func TestBorrowedClientStopsWaitingWhenCanceled(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	client := must(valkey.NewClient(valkey.ClientOption{InitAddress: []string{server.Addr}, ForceSingleClient: true}))
	defer client.Close()
	defer server.Freeze()()

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer time.AfterFunc(50*time.Millisecond, cancel).Stop()
	if err := ping(ctx, valkeyconn.Borrow(client)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// Without the socket's guard, valkey-go panics and the test binary dies.
func TestProxyThatHangsUpWithAnErrorIsSurvived(t *testing.T) {
	t.Parallel()
	primary := valkeytest.Start(t)
	sentinel := startSentinel(t, primary)
	for _, protocol := range []string{"?protocol=2", "?protocol=3"} {
		for query, target := range map[string]*valkeytest.Server{"": primary, "&master_set=stats": sentinel} {
			proxy := valkeytest.StartProxy(t, target.Addr)
			conn := open(t, proxy.Addr+protocol+query)
			for _, last := range []string{"-ERR idle timeout\r\n", "-ERR one\r\n-ERR two\r\n", "!3\r\nERR\r\n", ""} {
				valkeytest.Eventually(t, "the client has connected", func() bool {
					return ping(t.Context(), conn) == nil && (target == primary || sentinel.Says(" sub=6 ", "CLIENT", "LIST"))
				})
				proxy.HangUpWith(last)
			}
			conn.Close()
		}
	}
}

func TestStrayErrorsAmongBusyCallersAreSurvived(t *testing.T) {
	t.Parallel()
	proxy := valkeytest.StartProxy(t, valkeytest.Start(t).Addr)
	conn := open(t, proxy.Addr)
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() {
			for ctx.Err() == nil {
				_ = ping(ctx, conn)
			}
		})
	}
	for range 50 {
		valkeytest.Eventually(t, "the client has connected", func() bool { return ping(ctx, conn) == nil })
		proxy.HangUpWith(strings.Repeat("-ERR closing\r\n", 3) + "+OK\r\n*1\r\n:1\r\n")
	}
	stop()
	callers.Wait()
}

func TestIdleConnectionIsQuietAndASilentServerIsStillNoticed(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	proxy := valkeytest.StartProxy(t, server.Addr)
	conn := open(t, proxy.Addr+"?write_timeout=2s")
	if err := ping(t.Context(), conn); err != nil {
		t.Fatal(err)
	}
	client := must(conn.Client(t.Context()))
	time.Sleep(2500 * time.Millisecond)
	if stats, err := client.Do(t.Context(), client.B().Info().Section("commandstats").Build()).ToString(); !strings.Contains(stats, "cmdstat_ping:calls=2,") {
		t.Errorf("want only this test's ping and Start's; got %v and %s", err, stats)
	}

	proxy.Set(valkeytest.Hang)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second) // before valkey-go's own ping
	defer cancel()
	if err := ping(ctx, conn); err == nil || ctx.Err() != nil {
		t.Errorf("got %v, want the connection to time out", err)
	}
}
