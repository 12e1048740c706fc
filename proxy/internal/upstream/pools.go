package upstream

import (
	"net/http"
	"time"

	"countersign/proxy/internal/config"
)

const (
	idleConnections = 256

	// writeIdleTime is how long an idle connection is kept for writes. A write on a connection that
	// the server is just closing has an unknown outcome, so this is shorter than servers' idle
	// timeouts.
	writeIdleTime = 2 * time.Second
)

// pools are the connection pools for one upstream.
type pools struct {
	reads http.RoundTripper
	// writes uses HTTP/1.1, where a connection carries one request at a time. The connection can
	// therefore refuse to send that request after its deadline (see permit).
	writes http.RoundTripper
	// fresh opens a new connection for each write that has no body. net/http would resend such a
	// request if it used an existing connection and that connection died.
	fresh http.RoundTripper

	transports []*http.Transport
}

func newPools(name string, settings *config.ClientTLS, options Options) (pools, error) {
	if canned := options.Transport; canned != nil {
		return pools{reads: canned, writes: canned, fresh: canned}, nil
	}
	reads := http.DefaultTransport.(*http.Transport).Clone()
	reads.MaxIdleConns, reads.MaxIdleConnsPerHost = 4*idleConnections, idleConnections
	reads.MaxResponseHeaderBytes = 256 << 10
	var err error
	if reads.TLSClientConfig, err = settings.Load(); err != nil {
		return pools{}, err
	}
	writes := reads.Clone()
	writes.IdleConnTimeout, writes.DialContext = writeIdleTime, dialSockets(reads.DialContext)
	writes.Protocols = new(http.Protocols)
	writes.Protocols.SetHTTP1(true)
	writes.TLSClientConfig.NextProtos = nil
	fresh := writes.Clone()
	fresh.DisableKeepAlives = true

	p := pools{reads, writes, fresh, []*http.Transport{reads, writes}}
	if wrap := options.Wrap; wrap != nil {
		p.reads, p.writes, p.fresh = wrap(name, reads), wrap(name, writes), wrap(name, fresh)
	}
	return p, nil
}

func (p pools) choose(r *Request, write bool) http.RoundTripper {
	switch {
	case !write:
		return p.reads
	case r.Body == "":
		return p.fresh
	}
	return p.writes
}

func (p pools) close() {
	for _, transport := range p.transports {
		transport.CloseIdleConnections()
	}
}
