package mcp

import (
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"countersign/proxy/internal/gate"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/problem"
)

// done returns the result of a finished call. Before revision 2026-07-28, structured content must
// be an object, so any other value is wrapped as {"result": value}.
func done(reply gate.Reply) *sdk.CallToolResult {
	body, isObject := reply.Result.(exactjson.Object)
	if !isObject {
		body = exactjson.Object{"result": reply.Result}
	}
	if reply.Operation == nil {
		return resultOf("", exactjson.Encode(body))
	}
	return resultOf(reply.Operation.Message, exactjson.Encode(body))
}

// operationResult returns a result that describes an operation. Its first words tell the model
// whether the operation is done.
func operationResult(view *operation.View) *sdk.CallToolResult {
	lead := fmt.Sprintf("%s The state of operation %s is %q.", view.Message, view.OperationID, view.State)
	if view.Confirmation != nil {
		lead += " A person can answer it at " + view.Confirmation.URL + " (you cannot)."
	}
	if !view.State.Final() {
		lead += " Call " + catalog.GetOperation + " to learn the outcome."
	}
	return resultOf(lead, encode(view))
}

func refused(p *problem.Problem) *sdk.CallToolResult {
	result := resultOf(strings.TrimSpace(p.Detail+" "+advice(p)), encode(p))
	result.IsError = true
	return result
}

// advice says what a model can usefully do next. It depends only on the problem, so it reveals
// nothing that the problem does not.
func advice(p *problem.Problem) string {
	switch {
	case p.Code == problem.InvalidArguments:
		return "Nothing was done. Correct the arguments and call again."
	case p.Code == problem.Denied && p.OperationID == "":
		return "Nothing was done. Repeating the call will not help; tell the user."
	case (p.Code == problem.Duplicate || p.Code == problem.KeyReused) && p.OperationID != "":
		return "Call " + catalog.GetOperation + " with " + p.OperationID + " to learn what became of that one."
	case p.Code == problem.Unavailable:
		return "Keep the arguments the same, and do not report the call as done or as failed."
	}
	return ""
}

// resultOf returns a result with body as its structured content. It repeats the JSON as text,
// because many clients show only the text to the model.
func resultOf(lead string, body json.RawMessage) *sdk.CallToolResult {
	result := &sdk.CallToolResult{StructuredContent: body}
	if lead != "" {
		result.Content = append(result.Content, text(lead))
	}
	result.Content = append(result.Content, text(string(body)))
	return result
}

func text(s string) sdk.Content { return &sdk.TextContent{Text: s} }

func encode[T *operation.View | *problem.Problem](value T) json.RawMessage {
	body, err := json.Marshal(value)
	if err != nil {
		panic(err) // both contain only the gateway's own types and exactjson values, which always encode
	}
	return body
}
