package mcp

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"countersign/proxy/internal/value/problem"
)

// checkSource keeps web pages out, even one whose name has been pointed at this
// machine (DNS rebinding).
//
// A browser sends Origin with every POST, and a page cannot forge it. Host is
// checked only on loopback, where a sidecar passes on the public name; elsewhere
// an ingress may have put any name of its own there.
func (d *door) checkSource(r *http.Request) error {
	for _, origin := range r.Header.Values("Origin") {
		if !d.ownOrigin(origin) {
			return problem.New(problem.Denied, "Pages of other origins cannot call this gateway. Its own is public_url.agents.")
		}
	}
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	host := (&url.URL{Host: r.Host}).Hostname()
	if local != nil && local.IP.IsLoopback() && !isLoopback(host) && !strings.EqualFold(host, d.public.Hostname()) {
		return problem.New(problem.Denied, "The Host is not this gateway's. Behind a proxy, set public_url.agents to the address that clients use.")
	}
	return nil
}

// ownOrigin takes any local page for a gateway that is itself only local.
func (d *door) ownOrigin(text string) bool {
	origin, err := url.Parse(text)
	if err != nil || origin.Host == "" {
		return false
	}
	if isLoopback(d.public.Hostname()) {
		return isLoopback(origin.Hostname())
	}
	return origin.Scheme == d.public.Scheme && strings.EqualFold(origin.Hostname(), d.public.Hostname()) && port(origin) == port(d.public)
}

func port(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}
