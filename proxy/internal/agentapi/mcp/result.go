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

// done holds the tool's reply. Before revision 2026-07-28 structured content must
// be an object, so anything else is put in one.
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

// standing holds an operation. Its first words say whether it is done.
func standing(view *operation.View) *sdk.CallToolResult {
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

// advice says what a model can usefully do next. It follows from the problem
// alone, so it tells nothing that the problem does not.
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

// resultOf gives the JSON as text too: many clients show a model nothing else.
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
		panic(err) // they hold only the gateway's own types and exact values
	}
	return body
}
