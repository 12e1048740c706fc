package demo

import (
	"cmp"
	"io"
	"net/http"
	"slices"
)

// Fault is a failure that the shop simulates when it receives a request. For example:
//
//	shop.Inject(demo.Fault{Status: 503})              // the next write is refused
//	shop.Inject(demo.Fault{After: true, Drop: true})  // it takes effect, and the reply is lost
//	shop.Inject(demo.Fault{StartAs: demo.Processing}) // it is accepted but not finished
//	shop.Inject(demo.Fault{Match: demo.On("GET", "/orders/O-1001"), Hang: true})
type Fault struct {
	Match func(Request) bool // selects the requests; nil selects writes. It must not call the shop.
	Times int                // how many requests are affected; 0 means one, and Always means all
	After bool               // fail after the request has taken effect, not before

	Do      func() // runs first and may block or call the shop; alone, it only delays the request
	Drop    bool   // close the connection without a reply
	Hang    bool   // send nothing until the client gives up
	Status  int    // answer with this status
	Body    string // the body to send with Status, instead of a JSON error
	StartAs string // the status of the new refund or payment, instead of Done
}

// Always, as a fault's Times, makes the fault last until ClearFaults.
const Always = -1

// On matches the requests with a method and path.
func On(method, path string) func(Request) bool {
	return func(r Request) bool { return r.Method == method && r.Path == path }
}

// Inject adds a fault. If several faults match a request, the oldest one applies.
func (s *Shop) Inject(fault Fault) {
	if fault.Match == nil {
		fault.Match = Request.IsWrite
	}
	fault.Times = cmp.Or(fault.Times, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, &fault)
}

// ClearFaults removes the faults that are still waiting.
func (s *Shop) ClearFaults() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
}

func (s *Shop) takeFault(r Request) Fault {
	i := slices.IndexFunc(s.faults, func(f *Fault) bool { return f.Match(r) })
	if i < 0 {
		return Fault{}
	}
	fault := s.faults[i]
	if fault.Times--; fault.Times == 0 {
		s.faults = slices.Delete(s.faults, i, i+1)
	}
	return *fault
}

func (f Fault) startsAs() string { return cmp.Or(f.StartAs, Done) }

// strike applies the fault, and reports whether it has answered the request.
func (f Fault) strike(w http.ResponseWriter, r *http.Request) bool {
	if f.Do != nil {
		f.Do()
	}
	if f.Hang {
		<-r.Context().Done()
	}
	if f.Hang || f.Drop {
		panic(http.ErrAbortHandler) // net/http's way to close a connection quietly
	}
	if f.Status == 0 {
		return false
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(f.Status)
	_, _ = io.WriteString(w, cmp.Or(f.Body, `{"error":"something went wrong"}`))
	return true
}
