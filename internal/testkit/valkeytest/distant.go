package valkeytest

import (
	"net"
	"testing"
	"time"
)

// Distant returns the address of a proxy to target that adds roundTrip to every
// exchange, and ends with the test.
func Distant(t testing.TB, target string, roundTrip time.Duration) string {
	t.Helper()
	return listen(t, func(client net.Conn) {
		server, err := net.Dial("tcp", target)
		if err != nil {
			client.Close()
			return
		}
		go carry(server, client, roundTrip/2)
		carry(client, server, roundTrip/2)
	})
}

// carry delivers each of src's bytes after delay, even if src has hung up by then.
func carry(dst, src net.Conn, delay time.Duration) {
	type packet struct {
		bytes []byte
		due   time.Time
	}
	wire := make(chan packet, 1024)
	go func() {
		defer dst.Close()
		for p := range wire {
			time.Sleep(time.Until(p.due))
			_, _ = dst.Write(p.bytes)
		}
	}()
	defer close(wire)
	for {
		buf := make([]byte, 16<<10)
		n, err := src.Read(buf)
		if err != nil {
			return
		}
		wire <- packet{buf[:n], time.Now().Add(delay)}
	}
}
