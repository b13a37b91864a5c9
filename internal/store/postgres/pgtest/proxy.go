package pgtest

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A Proxy stands between a client and Postgres, as a long way would, and counts the statements.
type Proxy struct {
	// URL is the database's address through the proxy.
	URL        string
	Statements atomic.Int64
	// RoundTrip is a time.Duration, which is added to each.
	RoundTrip atomic.Int64
}

// NewProxy serves until the test ends.
func NewProxy(t testing.TB, databaseURL string) *Proxy {
	t.Helper()
	address, _ := url.Parse(databaseURL) // it is from Database
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	p := &Proxy{URL: strings.Replace(databaseURL, address.Host, listener.Addr().String(), 1)}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.serve(client, address.Host)
		}
	}()
	return p
}

func (p *Proxy) serve(client net.Conn, host string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(context.Background(), "tcp", host)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	messages, toServer := bufio.NewReader(client), bufio.NewWriter(server)
	for typeBytes := 0; ; typeBytes = 1 { // the first message has no type
		head, err := messages.Peek(typeBytes + 4)
		if err != nil {
			return
		} else if typeBytes == 1 && (head[0] == 'E' || head[0] == 'Q') {
			p.Statements.Add(1)
		}
		if _, err := io.CopyN(toServer, messages, int64(typeBytes)+int64(binary.BigEndian.Uint32(head[typeBytes:]))); err != nil {
			return
		} else if messages.Buffered() == 0 { // the client now waits for the answer
			time.Sleep(time.Duration(p.RoundTrip.Load()))
			_ = toServer.Flush() // the next copy meets any error
		}
	}
}
