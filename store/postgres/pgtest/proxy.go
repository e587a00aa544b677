package pgtest

import (
	"bytes"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// A Proxy stands before a server on loopback, and can swallow connections: it then
// passes nothing on in either direction, and keeps both ends open.
type Proxy struct {
	// URL is the server's, by way of the proxy.
	URL     string
	trigger atomic.Pointer[trigger]
}

type trigger struct {
	text      []byte
	delivered bool
	swallowed chan struct{}
}

// Swallow has the next connection that sends text swallowed, and closes the
// channel then. If delivered is set, the server still gets that one message.
func (p *Proxy) Swallow(text string, delivered bool) <-chan struct{} {
	t := &trigger{[]byte(text), delivered, make(chan struct{})}
	p.trigger.Store(t)
	return t.swallowed
}

// Proxy returns a proxy that lasts until the end of a test.
func (s *Server) Proxy(t testing.TB) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := fmt.Sprint("127.0.0.1:", s.port)
	p := &Proxy{URL: strings.Replace(s.URL(), address, listener.Addr().String(), 1)}
	ended := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.relay(client, address, ended) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		close(ended)
		running.Wait()
	})
	return p
}

func (p *Proxy) relay(client net.Conn, address string, ended <-chan struct{}) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	var swallowed atomic.Bool
	hungUp := make(chan struct{}, 2)
	pass := func(from, to net.Conn) {
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			deliver := !swallowed.Load()
			t := p.trigger.Load()
			if deliver && from == client && t != nil && bytes.Contains(buffer[:n], t.text) && p.trigger.CompareAndSwap(t, nil) {
				swallowed.Store(true)
				close(t.swallowed)
				deliver = t.delivered
			}
			if deliver {
				_, _ = to.Write(buffer[:n]) // the other direction's read fails too
			}
			if err != nil {
				if deliver {
					hungUp <- struct{}{}
				}
				return
			}
		}
	}
	go pass(client, server)
	go pass(server, client)
	select {
	case <-hungUp:
	case <-ended:
	}
}
