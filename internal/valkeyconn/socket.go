package valkeyconn

import (
	"bytes"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A socket counts its commands and replies, which mends two faults of valkey-go.
//
// valkey-go's background reader panics, and so ends the process, on a reply that no
// command asked for, such as the "-ERR" with which some proxies hang up. A socket
// fails the connection instead.
//
// valkey-go notices a silent server only by pinging it every second, which some
// hosts bill. A socket times the unanswered commands, so that pings can be rare.
type socket struct {
	net.Conn
	release      func() bool   // forgets the socket once it is closed
	reached      *atomic.Bool  // set by the first reply
	maxSilence   time.Duration // while a command is unanswered
	maySubscribe bool          // the URL names sentinels, to whose events valkey-go subscribes

	mu                sync.Mutex
	commands, replies framer
	unanswered        int
	subscribed        bool        // messages now come unasked, so the count says nothing
	watchdog          *time.Timer // nil until the first reply, which has the dial timeout
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	wasIdle := s.unanswered == 0
	s.commands.scan(p, func(byte) bool { s.unanswered++; return true })
	if wasIdle && s.watchdog != nil {
		s.watch()
	}
	s.mu.Unlock()
	return s.Conn.Write(p)
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.reached.Store(true)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if good := s.replies.scan(p[:n], s.expects); good < n {
		line, _, _ := bytes.Cut(p[good:n], []byte("\r"))
		return good, fmt.Errorf("the server, or a proxy before it, broke off with %.200q", line)
	}
	s.watch()
	return n, err
}

// watch starts the wait for the server's next bytes afresh, if any are due.
func (s *socket) watch() {
	if s.watchdog == nil {
		s.watchdog = time.AfterFunc(s.maxSilence, func() { _ = s.SetDeadline(time.Now()) })
	}
	if !s.subscribed && (s.unanswered > 0 || s.replies.inMessage()) {
		s.watchdog.Reset(s.maxSilence)
	} else {
		s.watchdog.Stop()
	}
}

// expects reports whether valkey-go can take a message of this RESP type now.
func (s *socket) expects(kind byte) bool {
	switch {
	case kind == '>' || kind == '*' && s.unanswered == 0 && s.maySubscribe: // a push, in RESP3 or RESP2
		s.subscribed = s.maySubscribe
	case s.subscribed:
		return kind != '-' && kind != '!'
	case s.unanswered == 0:
		return false
	default:
		s.unanswered--
	}
	return true
}

func (s *socket) Close() error {
	s.release()
	return s.Conn.Close()
}

// A framer finds where each message starts in a stream of RESP, Valkey's protocol.
// A value is a line that starts with its type, and may announce a payload or
// further values.
type framer struct {
	kind    byte // of the line being read; 0 between lines
	size    int  // the number on that line so far; negative for a null
	payload int  // bytes to skip
	values  int  // still to come in this message
}

func (f *framer) inMessage() bool { return f.kind != 0 || f.payload > 0 || f.values > 0 }

// scan passes the type of each message that starts in p to accept, and returns
// how many bytes come before the first that accept refuses.
func (f *framer) scan(p []byte, accept func(kind byte) bool) int {
	for i := 0; i < len(p); i++ {
		switch c := p[i]; {
		case f.payload > 0:
			n := min(f.payload, len(p)-i)
			f.payload, i = f.payload-n, i+n-1
		case !f.inMessage() && !accept(c):
			return i
		case f.kind == 0:
			f.kind, f.size, f.values = c, 0, max(f.values-1, 0)
		case c == '-' || f.size < 0 && c != '\n':
			f.size = -1
		case '0' <= c && c <= '9':
			f.size = 10*f.size + int(c-'0')
		case c == '\n':
			f.endLine()
		}
	}
	return len(p)
}

func (f *framer) endLine() {
	switch kind := f.kind; {
	case f.size < 0:
	case kind == '$' || kind == '=' || kind == '!':
		f.payload = f.size + len("\r\n")
	case kind == '*' || kind == '~' || kind == '>':
		f.values += f.size
	case kind == '%':
		f.values += 2 * f.size
	case kind == '|': // attributes, and then the value that they describe
		f.values += 2*f.size + 1
	}
	f.kind = 0
}
