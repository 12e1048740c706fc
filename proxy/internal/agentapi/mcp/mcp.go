// Package mcp is the door for the Model Context Protocol: stateless streamable
// HTTP, for every revision that the official SDK speaks.
//
// The SDK does the protocol and nothing else. One SDK server serves all callers
// and knows none of the catalog: listing and calling are answered from the
// request's gate.Session, so a call costs the same however many tools there are.
//
// One HTTP request is one JSON-RPC message, and so at most one call. The SDK's
// reply is kept back until that call is in the audit, whether the gate decided
// it or the SDK turned it away.
package mcp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"runtime/debug"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"countersign/proxy/internal/agentapi"
	"countersign/proxy/internal/config"
	"countersign/proxy/internal/gate"
	"countersign/proxy/internal/httpio"
	"countersign/proxy/internal/value/problem"
)

const instructions = `A call that changes something may be held for a person to confirm. A result with an operation_id and a state ` +
	`other than "succeeded" means that the call is NOT done: say so, do not repeat it, and follow it with get_operation. ` +
	`You cannot approve a call yourself.`

type door struct {
	limits   config.Limits
	public   *url.URL
	menu     *agentapi.Menu
	log      *slog.Logger
	protocol http.Handler
}

// exchange is one HTTP request, as the SDK's goroutine sees it.
type exchange struct {
	ctx     context.Context // the request's own, which ends when the caller leaves
	session *gate.Session
	header  http.Header

	// taken is set by whoever accounts for the call. The SDK may still reach a
	// handler after a caller has left and the request has been audited as refused.
	taken atomic.Bool
	// challenge is a refusal that an OAuth client must see as an HTTP status.
	challenge atomic.Pointer[problem.Problem]
}

type exchangeKey struct{}

// Mount adds the door to the agents' listener.
func Mount(agents *agentapi.API, c *config.Config, log *slog.Logger) {
	public, _ := url.Parse(c.PublicURL.Agents) // checked at load
	d := &door{limits: c.Limits, public: public, menu: agents.Menu, log: log}
	server := d.newServer()
	d.protocol = sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{
		Stateless: true, JSONResponse: true,
		DisableLocalhostProtection: true, // it would refuse a sidecar; checkSource does its work
		MaxRequestBodyBytes:        -1,   // the body has been read, within its limit
	})
	serve := agents.Authenticated(d.serve)
	agents.Handle(agentapi.MCPPath, func(w http.ResponseWriter, r *http.Request) {
		if err := d.checkSource(r); err != nil {
			httpio.Fail(w, log, err)
			return
		}
		serve(w, r)
	})
}

func (d *door) serve(w http.ResponseWriter, r *http.Request, s *gate.Session) error {
	if r.Method != http.MethodPost {
		d.protocol.ServeHTTP(w, r) // 405: there is no stream to open and no session to end
		return nil
	}
	m, err := readMessage(r, d.limits.BodyBytes)
	if err != nil {
		return writeUnreadable(w, s.Refuse(r.Context(), "", err))
	}
	x := &exchange{ctx: r.Context(), session: s, header: r.Header}
	inner := r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))
	inner.Body = io.NopCloser(bytes.NewReader(m.body))
	reply := &keptReply{header: http.Header{}, status: http.StatusOK}
	d.protocol.ServeHTTP(reply, inner)

	if m.method == methodCall && !x.taken.Swap(true) {
		err := s.Refuse(r.Context(), m.tool, problem.New(problem.MalformedRequest, "The call breaks the protocol."))
		if !problem.Is(err, problem.MalformedRequest) {
			return err
		}
	}
	if challenge := x.challenge.Load(); challenge != nil {
		return challenge
	}
	reply.send(w)
	return nil
}

const (
	methodList = "tools/list"
	methodCall = "tools/call"

	// anyTool is the one tool that the SDK knows. Every call is renamed to it, so
	// that the SDK finishes the result for the caller's revision.
	anyTool = "call"
)

type toolKey struct{}

func (d *door) newServer() *sdk.Server {
	about := &sdk.Implementation{Name: "countersign", Title: "Countersign", Version: "(devel)"}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		about.Version = build.Main.Version
	}
	server := sdk.NewServer(about, &sdk.ServerOptions{
		Instructions: instructions,
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
		SetCacheable: func(_ context.Context, _ sdk.Request, c *sdk.Cacheable) { *c = private() },
	})
	server.AddTool(&sdk.Tool{Name: anyTool, InputSchema: map[string]string{"type": "object"}},
		func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return d.call(ctx.Value(exchangeKey{}).(*exchange), ctx.Value(toolKey{}).(string), request.Params)
		})
	server.AddReceivingMiddleware(d.route)
	return server
}

// private keeps a shared cache from giving one caller's tools to another.
func private() sdk.Cacheable { return sdk.Cacheable{CacheScope: "private"} }

func (d *door) route(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (result sdk.Result, err error) {
		x := ctx.Value(exchangeKey{}).(*exchange)
		defer func() { // this goroutine is the SDK's, where a panic would end the process
			if cause := recover(); cause != nil {
				d.log.Error("a request panicked", "request_id", x.session.RequestID, "error", fmt.Sprint(cause), "stack", string(debug.Stack()))
				result, err = nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "The gateway failed. The outcome is not known."}
			}
		}()
		switch feature, _, _ := strings.Cut(method, "/"); feature {
		case "prompts", "resources", "logging", "completion": // the SDK would answer these, though they are not declared
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "This server has only tools."}
		}
		switch method {
		case methodList:
			return d.list(x.session), nil
		case methodCall:
			params := request.(*sdk.CallToolRequest).Params
			ctx = context.WithValue(ctx, toolKey{}, params.Name)
			params.Name = anyTool
		}
		return next(ctx, method, request)
	}
}
