package redis_test

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
)

// relay is a TCP proxy between a store and Redis. It breaks the connections that a test chooses.
type relay struct {
	addr, target string
	// cut sees each request. If it returns true, the connection ends and the request goes no further.
	cut atomic.Pointer[func(request []byte) bool]
}

func startRelay(t *testing.T, target string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	r := &relay{addr: listener.Addr().String(), target: target}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client)
		}
	}()
	return r
}

func (r *relay) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(client, server) }()
	for buffer := make([]byte, 64<<10); ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		if cut := r.cut.Load(); cut != nil && (*cut)(buffer[:n]) {
			return
		}
		if _, err := server.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// cutOnce cuts the connection of the first request that contains mark. It gives that request to the
// function then, instead of sending it to Redis.
func (r *relay) cutOnce(mark string, then func(request []byte)) {
	var done atomic.Bool
	cut := func(request []byte) bool {
		first := bytes.Contains(request, []byte(mark)) && !done.Swap(true)
		if first {
			then(bytes.Clone(request))
		}
		return first
	}
	r.cut.Store(&cut)
}

// deliver sends a request to Redis, and returns the first line of its answer.
func (r *relay) deliver(request []byte) string {
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		return err.Error()
	}
	defer server.Close()
	_, _ = server.Write(request) // a failure shows as no answer
	answer, _ := bufio.NewReader(server).ReadString('\r')
	return answer
}
