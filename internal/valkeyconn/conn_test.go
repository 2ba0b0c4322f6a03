package valkeyconn

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"
)

func TestSocketThatConnectsDuringAHangUpIsClosed(t *testing.T) {
	life, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	near, far := net.Pipe()
	l := link{option: valkey.ClientOption{DialCtxFn: func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
		hangUp()
		return near, nil
	}}}
	if _, err := l.dial(t.Context(), life, "", nil, nil); err != nil {
		t.Fatal(err)
	}
	if _, err := far.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the far end got %v", err)
	}
}

func TestFramerFindsEveryMessageHoweverTheStreamIsSplit(t *testing.T) {
	messages := []string{
		"+OK\r\n", "-ERR 12 of-them\r\n", ":-5\r\n", "$-1\r\n", "*-1\r\n", "_\r\n", "$0\r\n\r\n", "*0\r\n", ",1.5e-3\r\n",
		"$12\r\n\r\n-ERR x\r\n*9\r\n", "=7\r\ntxt:a\nb\r\n", "!3\r\nERR\r\n", "+" + strings.Repeat("9", 40) + "\r\n",
		"*3\r\n*1\r\n-ERR inner\r\n$-1\r\n~1\r\n#t\r\n", "%1\r\n+k\r\n*2\r\n:1\r\n:2\r\n", "|1\r\n+k\r\n+v\r\n:7\r\n", ">2\r\n+a\r\n+b\r\n", "+END\r\n",
	}
	var want []byte
	for _, m := range messages {
		want = append(want, m[0])
	}
	stream := []byte(strings.Join(messages, ""))
	for size := 1; size <= len(stream); size++ {
		var f framer
		var got []byte
		for piece := range slices.Chunk(stream, size) {
			f.scan(piece, func(kind byte) bool { got = append(got, kind); return true })
		}
		if !slices.Equal(got, want) {
			t.Fatalf("in pieces of %d bytes the messages are %q, want %q", size, got, want)
		}
	}
}

func TestReplyIsKeptWhenAStrayErrorFollowsInTheSamePacket(t *testing.T) {
	near, far := net.Pipe()
	go func() {
		_, _ = far.Read(make([]byte, 100))
		_, _ = io.WriteString(far, "+PONG\r\n-ERR going away\r\n")
	}()
	s := &socket{Conn: near, release: func() bool { return true }, reached: new(atomic.Bool), maxSilence: time.Minute}
	_, _ = io.WriteString(s, "*1\r\n$4\r\nPING\r\n")
	if got, err := io.ReadAll(s); string(got) != "+PONG\r\n" || err == nil || !strings.Contains(err.Error(), "ERR going away") {
		t.Errorf("read %q and %v", got, err)
	}
}
