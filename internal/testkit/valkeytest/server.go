// Package valkeytest starts real Valkey servers on loopback for tests.
package valkeytest

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/valkey-io/valkey-go"

	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// Program returns the path of a program on PATH. Without it the test is
// skipped or, when CI is set, fails.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatalf("CI is set, but %s is not on PATH", name)
	} else if err != nil {
		t.Skipf("%s is not on PATH", name)
	}
	return path
}

// Test servers get ports below the ephemeral range. From that range, the kernel may
// give a port to another socket before its server has started, or while it restarts.
const firstPort, numPorts = 20000, 12000

// Test processes run side by side, so each starts at a port of its own.
var portOffset, portsTaken = rand.Int64N(numPorts), new(atomic.Int64)

// FreeAddr returns a loopback address on which nothing listens, and a new one each time.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range numPorts {
		addr := fmt.Sprint("127.0.0.1:", firstPort+(portOffset+portsTaken.Add(1))%numPorts)
		if l, err := net.Listen("tcp", addr); err == nil {
			l.Close()
			return addr
		}
	}
	t.Fatal("no port is free")
	return ""
}

// Port returns the port of an address.
func Port(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

// Eventually waits for ok, and fails the test after a minute.
func Eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// A Server is a server process that keeps nothing on disk, and ends with the test.
type Server struct {
	Addr    string
	Program string   // valkey-server, unless changed before Start
	Config  []string // lines of its configuration file

	t   testing.TB
	dir string
	cmd *exec.Cmd
}

// New returns a server that has not been started.
func New(t testing.TB, config ...string) *Server {
	t.Helper()
	s := &Server{Addr: FreeAddr(t), Program: "valkey-server", Config: config, t: t, dir: t.TempDir()}
	t.Cleanup(s.Kill)
	return s
}

// Start returns a running server.
func Start(t testing.TB, config ...string) *Server {
	t.Helper()
	s := New(t, config...)
	s.Start()
	return s
}

// Both runs a test on miniredis and on a real Valkey.
func Both(t *testing.T, test func(t *testing.T, addr string)) {
	t.Run("miniredis", func(t *testing.T) { test(t, miniredis.RunT(t).Addr()) })
	t.Run("valkey", func(t *testing.T) { test(t, Start(t).Addr) })
}

// Start starts the server, empty, and waits until it answers.
func (s *Server) Start(args ...string) {
	s.t.Helper()
	lines := append([]string{"bind 127.0.0.1", "port " + Port(s.Addr), "dir " + strconv.Quote(s.dir), `save ""`, "logfile log"}, s.Config...)
	file := filepath.Join(s.dir, "server.conf")
	if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		s.t.Fatal(err)
	}
	s.cmd = exec.Command(Program(s.t, s.Program), append([]string{file}, args...)...)
	if err := s.cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	Eventually(s.t, s.Program+" answers at "+s.Addr, func() bool {
		conn, err := net.Dial("tcp", s.Addr)
		if err != nil {
			return false
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
		fmt.Fprint(conn, "PING\r\n")
		_, err = bufio.NewReader(conn).ReadString('\n')
		return err == nil
	})
}

// Kill ends the server at once.
func (s *Server) Kill() {
	if s.cmd != nil && s.cmd.Process != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// Freeze stops the server's process, whose sockets stay open, until thaw is called.
func (s *Server) Freeze() (thaw func()) {
	s.t.Helper()
	pid := strconv.Itoa(s.cmd.Process.Pid)
	signal := func(name string) { // through kill, as Windows has no syscall.SIGSTOP to compile
		if err := exec.Command("sh", "-c", "kill -"+name+" "+pid).Run(); err != nil {
			s.t.Fatal(err)
		}
	}
	signal("STOP")
	return func() { signal("CONT") }
}

// Do runs a command on this very server, over a new connection, and fails the
// test if it fails.
func (s *Server) Do(args ...string) *valkey.ValkeyMessage {
	s.t.Helper()
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{s.Addr}, ForceSingleClient: true, DisableCache: true})
	if client != nil {
		defer client.Close()
	}
	if err != nil {
		s.t.Fatal(err)
	}
	msg, err := client.Do(s.t.Context(), client.B().Arbitrary(args...).Build()).ToMessage()
	if err != nil && !valkey.IsValkeyNil(err) {
		s.t.Fatalf("%v: %v", args, err)
	}
	return &msg
}

// Says reports whether the text that a command returns contains want.
func (s *Server) Says(want string, args ...string) bool {
	s.t.Helper()
	text, _ := s.Do(args...).ToString()
	return strings.Contains(text, want)
}

// Client connects to a URL for the rest of the test.
func Client(t testing.TB, url string) valkey.Client {
	t.Helper()
	conn, err := valkeyconn.Open(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	client, err := conn.Client(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return client
}
