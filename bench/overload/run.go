//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// pinSelf moves the generator to the second core.
func pinSelf() error {
	runtime.GOMAXPROCS(1)
	if out, err := exec.Command("taskset", "-acp", "1", strconv.Itoa(os.Getpid())).CombinedOutput(); err != nil {
		return fmt.Errorf("taskset: %w: %s", err, out)
	}
	return nil
}

// run starts a server, and sends it a workload.
func run(w workload, guard string, length time.Duration, seed uint64) (*report, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	server := exec.Command("taskset", "-c", cmp.Or(w.cpus, "0"), self, "-serve", guard)
	server.Env, server.Stderr = append(os.Environ(), w.env...), os.Stderr
	stdin, inErr := server.StdinPipe()
	stdout, outErr := server.StdoutPipe()
	if err := errors.Join(inErr, outErr, server.Start()); err != nil {
		return nil, err
	}
	defer stdin.Close()
	c := &client{dialEach: w.dialEach}
	if _, err := fmt.Fscanln(stdout, &c.address); err != nil {
		return nil, fmt.Errorf("the server did not start: %w", err)
	}

	for range w.conns {
		c.open++
		c.giveBack(dial(c.address, time.Now().Add(5*time.Second)))
	}

	r := &report{workload: w, length: length, requests: schedule(w.streams, length, seed)}
	start, cpu := time.Now(), threadTime(server.Process.Pid)
	var wg sync.WaitGroup
	for _, req := range r.requests {
		time.Sleep(time.Until(start.Add(req.due)))
		wg.Go(func() { c.send(req, start.Add(req.due), start.Add(length)) })
	}
	if len(r.requests) == 0 {
		time.Sleep(length)
	}
	wg.Wait()
	r.cpuShare = float64(threadTime(server.Process.Pid)-cpu) / float64(time.Since(start))
	r.peakMiB = peakResident(server.Process.Pid) >> 10

	for _, conn := range c.idle {
		conn.Close()
	}
	stdin.Close()
	r.died = server.Wait() != nil
	return r, nil
}

// threadTime returns the CPU time of a process's threads, to the nanosecond.
func threadTime(pid int) (total time.Duration) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, file := range files {
		var ran time.Duration
		text, _ := os.ReadFile(file)
		_, _ = fmt.Sscan(string(text), &ran)
		total += ran
	}
	return total
}

// peakResident returns the most memory that a process has had, in KiB.
func peakResident(pid int) (kibibytes int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(peak, &kibibytes)
	return kibibytes
}

// A request is one arrival, and what became of it.
type request struct {
	stream *stream
	due    time.Duration

	outcome outcome
	latency time.Duration // from when it was due
}

type outcome int

const (
	unanswered outcome = iota // in time, or it got an error
	answered
	refused
	cancelled
	numOutcomes
)

var outcomeNames = [numOutcomes]string{"unanswered", "answered", "refused", "cancelled"}

func schedule(streams []stream, length time.Duration, seed uint64) (requests []*request) {
	for i := range streams {
		s := &streams[i]
		if s.rate == 0 {
			requests = append(requests, &request{stream: s})
			continue
		}
		random := rand.New(rand.NewPCG(seed, uint64(i)))
		gap := func() time.Duration { return time.Duration(random.ExpFloat64() / s.rate * float64(time.Second)) }
		for due := gap(); due < s.end(length); due += gap() {
			for range max(s.burst, 1) {
				requests = append(requests, &request{stream: s, due: due})
			}
		}
	}
	slices.SortFunc(requests, func(a, b *request) int { return cmp.Compare(a.due, b.due) })
	return requests
}

func (s *stream) end(length time.Duration) time.Duration {
	return time.Duration(cmp.Or(s.share, 1) * float64(length))
}

// maxConns keeps both processes within their file limits. A request that would
// need more counts as unanswered.
const maxConns = 16_000

// A client is a lean HTTP/1.1 client: net/http's would need more than its core.
type client struct {
	address  string
	dialEach bool

	mu   sync.Mutex
	idle []*conn
	open int
}

type conn struct {
	net.Conn
	reader *bufio.Reader
}

func (c *client) send(req *request, due, end time.Time) {
	deadline := due.Add(cmp.Or(req.stream.patience, 5*time.Second))
	if last := end.Add(time.Second); req.stream.leftOpen && last.Before(deadline) {
		deadline = last
	}
	conn, ok := c.take()
	if !ok {
		return
	}
	if conn == nil {
		conn = dial(c.address, deadline)
	}
	if conn != nil {
		var err error
		req.outcome, err = conn.get(req.stream.query, deadline)
		req.latency = time.Since(due)
		if err != nil || c.dialEach {
			conn.Close()
			conn = nil
		}
	}
	c.giveBack(conn)
}

// take returns an idle connection, or nil and leave to open one.
func (c *client) take() (conn *conn, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := len(c.idle) - 1; n >= 0 {
		conn, c.idle = c.idle[n], c.idle[:n]
		return conn, true
	}
	if c.open == maxConns {
		return nil, false
	}
	c.open++
	return nil, true
}

func (c *client) giveBack(conn *conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn == nil {
		c.open--
	} else {
		c.idle = append(c.idle, conn)
	}
}

func dial(address string, deadline time.Time) *conn {
	c, err := (&net.Dialer{Deadline: deadline}).Dial("tcp", address)
	if err != nil {
		return nil
	}
	_ = c.(*net.TCPConn).SetLinger(0) // leaves no port in TIME_WAIT for the next run
	return &conn{c, bufio.NewReaderSize(c, 1024)}
}

func (c *conn) get(query string, deadline time.Time) (outcome, error) {
	_ = c.SetDeadline(deadline)
	if _, err := io.WriteString(c, "GET /?"+query+" HTTP/1.1\r\nHost: bench\r\n\r\n"); err != nil {
		return unanswered, err
	}
	resp, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return unanswered, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return unanswered, err
	case resp.StatusCode == http.StatusOK:
		return answered, nil
	case resp.StatusCode == http.StatusServiceUnavailable, bytes.Contains(body, []byte("task_cancelled_exception")):
		return cancelled, nil
	case resp.StatusCode == http.StatusTooManyRequests:
		return refused, nil
	}
	return unanswered, nil
}
