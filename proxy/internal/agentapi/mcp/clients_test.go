package mcp_test

import (
	"slices"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

func TestGoClientInEveryRevision(t *testing.T) {
	t.Parallel()
	for _, revision := range sdk.SupportedProtocolVersions() {
		t.Run(revision, func(t *testing.T) {
			g := gatewaytest.NewWorld(t).Start()
			bearer := oauth2.NewClient(t.Context(), oauth2.StaticTokenSource(&oauth2.Token{AccessToken: g.Token(demo.Alice)}))
			session, err := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(),
				&sdk.StreamableClientTransport{Endpoint: g.AgentsURL + endpoint, HTTPClient: bearer},
				&sdk.ClientSessionOptions{ProtocolVersion: revision})
			if err != nil {
				t.Fatal(err)
			}
			defer session.Close()
			if agreed := session.InitializeResult().ProtocolVersion; agreed != revision {
				t.Fatalf("the revision is %s", agreed)
			}
			ask := func(tool string, args map[string]any, field, want string) map[string]any {
				t.Helper()
				result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: tool, Arguments: args})
				if err != nil {
					t.Fatal(err)
				}
				body, _ := result.StructuredContent.(map[string]any)
				if body[field] != want || result.IsError != (field == "code") {
					t.Fatalf("%s gave %+v, want %s %s", tool, result, field, want)
				}
				return body
			}

			listed, err := session.ListTools(t.Context(), nil)
			if err != nil || !slices.ContainsFunc(listed.Tools, func(tool *sdk.Tool) bool { return tool.Name == "create_refund" }) {
				t.Fatalf("the tools are %+v, %v", listed, err)
			}
			ask("get_order", map[string]any{"order_id": "O-1001"}, "total", "250.00")
			ask("get_order", map[string]any{"order_id": "O-2001"}, "code", "denied")
			refund := map[string]any{"order_id": "O-1001", "return_id": "R-2", "amount": 25.1}
			id := ask("create_refund", refund, "state", "held")["operation_id"].(string)
			wantWrites(t, g, 0)
			g.Approve(demo.Supervisor, id).Is(200)
			ask("get_operation", map[string]any{"operation_id": id, "wait_seconds": 50}, "state", "succeeded")
			wantWrites(t, g, 1)
		})
	}
}
