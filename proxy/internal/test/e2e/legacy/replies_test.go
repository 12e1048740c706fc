package legacy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

func TestTheShopsReasonReachesTheAgentOnlyIfTheToolPicksIt(t *testing.T) {
	const refusal = `{"error": {"message": "The period\n is closed.", "trace": "at ledger.php"}}`
	for name, reason := range map[string]string{"picked": "${response.body.error.message}", "undefined": "${response.body.other}"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Edit("policy/tools.yaml", "    outcome:\n", "    outcome:\n      reason: "+reason+"\n")
			w.Edit("policy/tools.yaml", "role: supervisor", "self: true")
			g, alice := w.Start(), w.Token(demo.Alice)
			w.Shop.Inject(demo.Fault{Status: 422, Body: refusal + strings.Repeat(" ", 2000), Times: 2})
			r := g.Refund(alice, "O-1001", "R-1", "10").Refused(422, "upstream_refused")
			polled, shown := g.Await(alice, r.Operation(), "failed"), g.Console(demo.Operator, "GET /operations/"+r.Operation(), "")
			wantReason, wantReply := "The period is closed.", ""
			if name == "undefined" {
				wantReason, wantReply = "", refusal
			}
			r.Has("upstream_reason", wantReason)
			polled.Has("upstream_reason", wantReason)
			shown.Has("upstream_reason", wantReason).Has("upstream_reply", wantReply)

			held := g.Refund(alice, "O-1001", "R-2", "10").Is(202).Operation()
			g.Approve(demo.Alice, held).Is(200)
			g.Await(alice, held, "failed")
			asRequester := g.Console(demo.Alice, "GET /operations", "").Body + g.Console(demo.Alice, "GET /operations/"+held, "").Is(200).Body
			wantHidden(g, "ledger.php", r.Body, polled.Body, asRequester)
			wantHidden(g, "period")
			if !slices.ContainsFunc(g.Audit(demo.Acme), func(r audit.Record) bool { return audit.IsMasked(r.UpstreamReason) }) {
				t.Error("the audit has no masked reason")
			}
		})
	}
}

func TestALookupCanGiveTheReasonOfALaterFailure(t *testing.T) {
	w := newWorld(t)
	w.Edit("policy/tools.yaml", "    outcome:\n", "    outcome:\n      reason: ${result.id} is ${result.status}\n")
	g := w.Start()
	w.Shop.Inject(demo.Fault{StartAs: demo.Processing})
	id := g.Refund(w.Token(demo.Alice), "O-1001", "R-1", "10").Is(202).Has("upstream_reason", "").Operation()
	refund := w.Shop.Refunds("")[0].ID
	w.Shop.SetRefundStatus(refund, demo.Failed)
	g.Await(w.Token(demo.Alice), id, "failed").Has("upstream_reason", refund+" is failed")
}

// spoil puts a text at the start of every object in the shop's replies.
func spoil(w *world, flaw *atomic.Value) {
	w.putInFront(func(out http.ResponseWriter, r *http.Request) {
		reply := httptest.NewRecorder()
		w.forward(reply, r)
		out.WriteHeader(reply.Code)
		fmt.Fprint(out, strings.ReplaceAll(reply.Body.String(), "{", "{"+flaw.Load().(string)))
	}, "")
}

func TestAFlawFailsACallOnlyWhereThePolicyReads(t *testing.T) {
	w := newWorld(t)
	var flaw atomic.Value
	flaw.Store("\"x\": 1, \"x\": \"caf\xe9\n\", \"comment\": \"\\ud83d\", ")
	spoil(w, &flaw)
	w.Append("countersign.yaml", "candidate: {policy: ./candidate}\n")
	for _, name := range []string{"tools.yaml", "data.yaml", "get_order.rego", "create_refund.rego"} {
		w.Write("candidate/"+name, w.Read("policy/"+name))
	}
	w.Edit("candidate/tools.yaml", "      disputed:", "      x?: ${response.body.x}\n      disputed:")
	g, alice := w.Start(), w.Token(demo.Alice)

	w.readOrder(g).Is(200).Has("total", "250.00")
	g.Refund(alice, "O-1001", "R-1", "10").Is(201)
	w.Shop.Inject(demo.Fault{After: true, Status: 500})
	id := g.Refund(alice, "O-1001", "R-2", "10").Is(202).Operation()
	g.Approve(demo.Supervisor, id).Is(200)
	g.Await(alice, id, "succeeded") // by a lookup, in a list whose items all have the flaws

	for _, used := range []string{`"total": "1.00", `, `"sku": "x", `, `"x": [}, `} {
		flaw.Store(used)
		w.readOrder(g).Refused(502, "upstream_unavailable")
	}
	flaw.Store(`"refunded": "0.00", `)
	w.refund(g, demo.Alice).Refused(502, "upstream_unavailable")
	w.wantRefunds(2)
}

// A proxy's page can be read as text or XML, but it is not an order, and not an empty list of refunds.
func TestAProxysPageIsNotAnAnswer(t *testing.T) {
	for contentType, page := range map[string]string{"text/plain": "Back soon", "application/xml": "<Error>Back soon</Error>"} {
		t.Run(contentType, func(t *testing.T) {
			w := newWorld(t)
			var down atomic.Bool
			w.putInFront(func(out http.ResponseWriter, r *http.Request) {
				if !down.Load() {
					down.Store(r.Method == http.MethodPost)
					w.forward(out, r)
					return
				}
				out.Header().Set("Content-Type", contentType)
				fmt.Fprint(out, page)
			}, "")
			w.Edit("policy/tools.yaml", "operation.id]}\n",
				"operation.id]}\n        complete: ${count(response.body) < 100}\n        absent_after: 10m\n")
			w.Edit("policy/tools.yaml", "version: 1", "version: 2")
			g := w.Start()
			w.Shop.Inject(demo.Fault{After: true, Status: 500})
			id := g.Refund(w.Token(demo.Alice), "O-1001", "R-1", "10").Has("state", "unknown").Operation()
			w.Advance(time.Hour)
			gatewaytest.Eventually(t, "a lookup", func() bool {
				return slices.ContainsFunc(g.Audit(demo.Acme), func(r audit.Record) bool {
					return r.Action == "lookup" && strings.Contains(r.Detail, `say so with "reads"`)
				})
			})
			g.Await(w.Token(demo.Alice), id, "unknown")
			w.readOrder(g).Refused(502, "upstream_unavailable")
		})
	}
}
