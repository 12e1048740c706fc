package agentapi

import (
	"encoding/json"
	"net/http"

	"countersign/proxy/internal/gate"
	"countersign/proxy/internal/httpio"
	"countersign/proxy/internal/policy/argument"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/problem"
)

type toolView struct {
	Name        string           `json:"name"`
	Description string           `json:"description"`
	Risk        catalog.Risk     `json:"risk"`
	Route       string           `json:"route,omitempty"`
	InputSchema exactjson.Object `json:"input_schema"`
}

// openAIFunction is a tool in OpenAI's format. The Responses API takes it as it is, and Chat
// Completions takes it inside an openAITool.
type openAIFunction struct {
	Type        string          `json:"type,omitempty"`
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
	Strict      bool            `json:"strict"` // always false: strict mode would make every optional argument required
}

type openAITool struct {
	Type     string         `json:"type"`
	Function openAIFunction `json:"function"`
}

type anthropicTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"input_schema"`
}

func (a *API) listTools(w http.ResponseWriter, r *http.Request, s *gate.Session) error {
	switch r.URL.Query().Get("format") {
	case "":
		writeTools(w, s.Tools(), func(tool *catalog.Tool) toolView {
			return toolView{tool.Name, describe(tool), tool.Risk, tool.RouteLine, tool.Args.Published}
		})
	case "openai":
		writeTools(w, a.Menu.For(s), func(d *Definition) openAITool {
			return openAITool{"function", openAIFunction{Name: d.Name, Description: d.Description, Parameters: d.Schema}}
		})
	case "openai-responses":
		writeTools(w, a.Menu.For(s), func(d *Definition) openAIFunction {
			return openAIFunction{Type: "function", Name: d.Name, Description: d.Description, Parameters: d.Schema}
		})
	case "anthropic":
		writeTools(w, a.Menu.For(s), func(d *Definition) anthropicTool { return anthropicTool{d.Name, d.Description, d.Schema} })
	default:
		return argument.Invalid(problem.Field{Name: "format", Message: "must be openai, openai-responses or anthropic, or be left out"})
	}
	return nil
}

func writeTools[Tool, View any](w http.ResponseWriter, tools []Tool, view func(Tool) View) {
	views := make([]View, len(tools))
	for i, tool := range tools {
		views[i] = view(tool)
	}
	httpio.JSON(w, http.StatusOK, map[string][]View{"tools": views})
}

// callBuiltin returns the door for a built-in tool. With it, a function-calling host can post every
// call to /countersign/tools/{name}, whether or not the tool is built in.
func (a *API) callBuiltin(builtin *Builtin) Door {
	return func(w http.ResponseWriter, r *http.Request, s *gate.Session) error {
		parts, err := a.arguments(r, nil, catalog.RouteFields{})
		if err != nil {
			return s.Refuse(r.Context(), builtin.Name, err)
		}
		view, err := builtin.Call(r.Context(), s, parts...)
		if err == nil {
			writeOperation(w, http.StatusOK, view)
		}
		return err
	}
}
