package valkeytest

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A Fault is what a [Proxy] does to a request that runs a script.
type Fault int32

// The faults. All but Hang strike once, and end the client's connection.
const (
	Pass      Fault = iota
	DropReply       // the server applies the request, but the client never hears
	Cut             // the server gets half of the request
	Delay           // the request is held back until DeliverLate
	Hang            // nothing gets through, until the next Set
)

// A Proxy stands between clients and a server.
type Proxy struct {
	Addr string

	target atomic.Pointer[string]
	fault  atomic.Int32

	mu    sync.Mutex
	conns []net.Conn
	held  [][]byte
}

// StartProxy returns a proxy to target that ends with the test.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p := new(Proxy)
	p.Retarget(target)
	t.Cleanup(func() { p.HangUpWith("") })
	p.Addr = listen(t, p.serve)
	return p
}

// listen serves a new loopback address until the test ends.
func listen(t testing.TB, serve func(net.Conn)) (addr string) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go serve(client)
		}
	}()
	return l.Addr().String()
}

// Retarget sends new connections elsewhere, as a change of DNS does.
func (p *Proxy) Retarget(target string) { p.target.Store(&target) }

// Set arms a fault. Ending a Hang breaks the connections that lost bytes to it.
func (p *Proxy) Set(f Fault) {
	if Fault(p.fault.Swap(int32(f))) == Hang {
		p.HangUpWith("")
	}
}

// Armed reports whether the fault has yet to strike.
func (p *Proxy) Armed() bool { return Fault(p.fault.Load()) != Pass }

// HangUpWith sends text to every client and disconnects it, as a proxy does that
// times idle connections out.
func (p *Proxy) HangUpWith(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_, _ = io.WriteString(conn, text)
		conn.Close()
	}
	p.conns = nil
}

// DeliverLate gives the server the requests held back so far, and waits until
// it has run them.
func (p *Proxy) DeliverLate() {
	p.mu.Lock()
	held := p.held
	p.held = nil
	p.mu.Unlock()
	for _, request := range held {
		p.deliver(request)
	}
}

// deliver sends bytes over a connection of their own, and discards the replies.
func (p *Proxy) deliver(request []byte) {
	server, err := net.Dial("tcp", *p.target.Load())
	if err != nil {
		return
	}
	defer server.Close()
	_, _ = server.Write(request)
	_ = server.(*net.TCPConn).CloseWrite()
	_, _ = io.Copy(io.Discard, server)
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", *p.target.Load())
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	p.conns = append(p.conns, client)
	p.mu.Unlock()
	go func() {
		_, _ = io.Copy(client, server)
		client.Close()
	}()

	for buf := make([]byte, 1<<20); ; {
		n, err := client.Read(buf)
		if err != nil {
			return
		}
		request, fault := buf[:n], Fault(p.fault.Load())
		switch {
		case fault == Hang:
			continue
		case fault == Pass || !bytes.Contains(request, []byte("EVAL")) || !p.fault.CompareAndSwap(int32(fault), int32(Pass)):
			_, _ = server.Write(request)
			continue
		case fault == DropReply:
			p.deliver(request)
		case fault == Cut:
			p.deliver(request[:n/2])
		case fault == Delay:
			p.mu.Lock()
			p.held = append(p.held, request)
			p.mu.Unlock()
		}
		return
	}
}
