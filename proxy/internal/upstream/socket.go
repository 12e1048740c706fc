package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"
)

var errTooLate = errors.New("the time to send it ran out before it reached the socket")

// permit lets one write leave until a deadline, and remembers whether any of it did.
//
// A timer cannot do this job. When a stopped process runs again, its overdue
// timers race with the goroutine that is about to write. So the socket reads the
// clock itself, just before each write.
type permit struct {
	now      func() time.Time
	deadline time.Time // by the wall clock, which runs on while a machine is suspended
	steady   time.Time // by the monotonic clock, which nobody can set back
	state    atomic.Int32
}

// The states of a permit.
const (
	unused int32 = iota
	used
	withdrawn
)

func newPermit(now func() time.Time, deadline time.Time) *permit {
	return &permit{now: now, deadline: deadline.Round(0), steady: time.Now().Add(deadline.Sub(now()))}
}

// use reports whether bytes may be written now.
func (p *permit) use() bool {
	if !time.Now().Before(p.steady) || !p.now().Before(p.deadline) {
		return false
	}
	return p.state.CompareAndSwap(unused, used) || p.state.Load() == used
}

// withdraw reports whether no byte was written. If so, none ever will be.
func (p *permit) withdraw() bool { return p.state.CompareAndSwap(unused, withdrawn) }

// attach puts a connection under the permit, until the next write takes that connection.
func (p *permit) attach(conn net.Conn) {
	for {
		secured, ok := conn.(*tls.Conn) // there are two layers behind an HTTPS proxy
		if !ok {
			break
		}
		conn = secured.NetConn()
	}
	conn.(*socket).permit.Store(p)
}

// socket is a connection that carries writes, one at a time.
type socket struct {
	net.Conn
	permit atomic.Pointer[permit] // nil during the handshake
}

func (s *socket) Write(data []byte) (int, error) {
	if p := s.permit.Load(); p != nil && !p.use() {
		return 0, errTooLate
	}
	return s.Conn.Write(data)
}

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

func dialSockets(dial dialer) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &socket{Conn: conn}, nil
	}
}
