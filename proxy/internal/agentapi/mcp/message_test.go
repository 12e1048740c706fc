package mcp

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// The door audits the calls that the SDK rejects. That works only if the door and the SDK read the
// same method from a message.
func FuzzTheSDKReadsTheSameMethod(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a"}}`))
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"method":"ping","METHOD":"tools/call"}`))
	f.Add([]byte("\ufeff" + `{"jsonrpc":"2.0","\u006dethod":"tools\/call"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := parseMessage(t.Context(), body)
		if err != nil {
			return
		}
		decoded, _ := jsonrpc.DecodeMessage(m.body)
		if request, ok := decoded.(*jsonrpc.Request); ok && request.Method != m.method {
			t.Fatalf("the SDK reads the method %q, and the door %q", request.Method, m.method)
		}
	})
}
