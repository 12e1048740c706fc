package mcp

import (
	"bytes"
	"context"
	"errors"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"countersign/proxy/internal/httpio"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/memory"
	"countersign/proxy/internal/value/problem"
)

// message is a body that every parser reads alike: one JSON object, with no
// repeated key, invalid UTF-8 or trailing data.
type message struct {
	body   []byte
	method string
	tool   string
}

func readMessage(r *http.Request, limit int64) (message, error) {
	body, err := httpio.Body(r, limit)
	if err != nil {
		return message{}, err
	}
	if media, _ := httpio.MediaType(r); media != httpio.JSONType {
		return message{}, problem.New(problem.UnsupportedMediaType, "The Content-Type must be %s, in UTF-8.", httpio.JSONType)
	}
	return parseMessage(r.Context(), body)
}

func parseMessage(ctx context.Context, body []byte) (message, error) {
	m := message{body: bytes.TrimPrefix(body, []byte("\ufeff"))}
	if bytes.HasPrefix(bytes.TrimSpace(m.body), []byte("[")) {
		return m, problem.New(problem.MalformedRequest, "JSON-RPC batches are not accepted. Send one message in each request.")
	}
	// The operator's limits apply to the arguments, so that they mean the same at every door.
	envelope, err := httpio.Object(ctx, body, exactjson.Generous)
	if err != nil {
		return m, err
	}
	m.method, _ = envelope["method"].(string)
	raw, _ := envelope["params"].(exactjson.Raw)
	params, _ := raw.Open().(exactjson.Object)
	m.tool, _ = params["name"].(string)
	// The SDK copies the message several times, and builds all of it but the arguments.
	const copies = 5
	arguments, _ := params["arguments"].(exactjson.Raw)
	return m, memory.Reserve(ctx, copies*int64(len(body))+2*(exactjson.RawCost(envelope)-arguments.Cost))
}

// writeUnreadable answers a message whose id cannot be known. It returns an error
// that is not the message's fault.
func writeUnreadable(w http.ResponseWriter, err error) error {
	if _, refused := errors.AsType[*problem.Problem](err); !refused {
		return err
	}
	type rpcError struct {
		Code    int              `json:"code"`
		Message string           `json:"message"`
		Data    *problem.Problem `json:"data"`
	}
	p := problem.From(err, httpio.RequestID(w))
	httpio.JSON(w, p.Code.Status(), struct {
		Version string   `json:"jsonrpc"`
		ID      *string  `json:"id"`
		Error   rpcError `json:"error"`
	}{Version: "2.0", Error: rpcError{jsonrpc.CodeInvalidRequest, p.Detail, p}})
	return nil
}

// keptReply holds what the SDK has answered until it may leave.
type keptReply struct {
	bytes.Buffer
	header http.Header
	status int
}

func (k *keptReply) Header() http.Header    { return k.header }
func (k *keptReply) WriteHeader(status int) { k.status = status }

// send keeps the headers that the gateway has set, such as its stricter Cache-Control.
func (k *keptReply) send(w http.ResponseWriter) {
	for name, values := range k.header {
		if _, set := w.Header()[name]; !set {
			w.Header()[name] = values
		}
	}
	w.WriteHeader(k.status)
	_, _ = k.WriteTo(w) // a caller that has gone can ask again
}
