package upstream

import (
	"net/http"
	"time"

	"countersign/proxy/internal/config"
)

const (
	idleConnections = 256

	// A write on a connection that the server is just closing has an unknown
	// outcome. Servers wait longer than this before they close one.
	writeIdleTime = 2 * time.Second
)

// pools are one upstream's connections.
type pools struct {
	reads http.RoundTripper
	// Writes use HTTP/1.1. A connection then carries one request at a time, so it
	// can refuse to write that request once its deadline has passed.
	writes http.RoundTripper
	// net/http resends a request that has no body if its reused connection dies,
	// so such a write gets a connection of its own.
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
