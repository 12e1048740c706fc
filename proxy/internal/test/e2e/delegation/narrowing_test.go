package delegation_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/value/exactjson"
)

// rights are the permissions in a token, parsed without the gateway's own types.
type rights struct {
	scopes  []string
	expires int64
	details map[string]exactjson.Object // by type
}

func rightsOf(t *testing.T, token string) rights {
	claims := claimsOf(t, token)
	r := rights{scopes: strings.Fields(claims["scope"].(string)), details: map[string]exactjson.Object{}}
	r.expires, _ = claims["exp"].(json.Number).Int64()
	list, _ := claims["authorization_details"].([]any)
	for _, detail := range list {
		r.details[detail.(exactjson.Object)["type"].(string)] = detail.(exactjson.Object)
	}
	return r
}

// beyond names something that r has and the parent lacks, or returns "".
func (r rights) beyond(parent rights) string {
	for _, scope := range r.scopes {
		if !slices.Contains(parent.scopes, scope) {
			return scope
		}
	}
	if r.expires > parent.expires {
		return "life"
	}
	for kind, bound := range parent.details {
		if !within(r.details[kind], bound) {
			return kind
		}
	}
	return ""
}

// within reports whether value is no wider than bound: a list may be a subset and a number may be
// smaller, but anything else must be equal. A nil bound allows any value.
func within(value, bound any) bool {
	switch bound := bound.(type) {
	case exactjson.Object:
		fields, _ := value.(exactjson.Object)
		for name := range bound {
			if !within(fields[name], bound[name]) {
				return false
			}
		}
		return true
	case []any:
		list, ok := value.([]any)
		return ok && !slices.ContainsFunc(list, func(item any) bool { return !slices.Contains(bound, item) })
	case json.Number:
		number, _ := value.(json.Number)
		n, err := number.Int64()
		most, _ := bound.Int64()
		return err == nil && n <= most
	}
	return bound == nil || value == bound
}

type dice struct{ *rand.Rand }

func (d dice) some(names ...string) []string {
	return slices.DeleteFunc(names, func(string) bool { return d.IntN(4) == 0 })
}

func (d dice) scopes() string {
	return strings.Join(d.some("orders:read", "refunds:create", "invoices:pay", "tickets:read", "users:delete", "openid"), " ")
}

func (d dice) list(names ...string) any {
	if d.IntN(10) == 0 {
		return []any{}
	}
	return exactjson.Strings(d.some(names...))
}

func (d dice) limit() any { return exactjson.Int(int64(d.IntN(4)) * 1000) }

// sparse adds the named values to an object, but at random leaves out half of them and makes a few
// null. Those are the two ways in which a careless merge would remove a limit.
func (d dice) sparse(always exactjson.Object, names []string, values ...any) exactjson.Object {
	for i, name := range names {
		switch roll := d.IntN(10); {
		case roll == 0:
			always[name] = nil
		case roll < 5:
			always[name] = values[i]
		}
	}
	return always
}

func (d dice) details() []any {
	usually := func(usual, rare string) string { return []string{usual, rare}[d.IntN(10)/9] }
	details := []any{}
	if d.IntN(2) == 0 {
		resources := d.sparse(exactjson.Object{}, []string{"order", "return"}, d.list("O-1001", "O-1002", "O-1004"), d.list("R-1", "R-2"))
		details = append(details, d.sparse(exactjson.Object{"type": "countersign_task", "id": usually("T-1", "T-2")},
			[]string{"tools", "resources", "max_calls", "max_bytes"},
			d.list("get_order", "create_refund", "pay_invoice"), resources, d.limit(), d.limit()))
	}
	if d.IntN(2) == 0 {
		details = append(details, d.sparse(exactjson.Object{"type": "countersign_spend", "currency": usually("USD", "EUR")},
			[]string{"max_amount", "daily_cap", "payees"}, d.limit(), d.limit(), d.list("acme-supplies", "northwind-paper")))
	}
	return details
}

func toolsOf(g *gateway, token string) []any {
	var names []any
	tools, _ := g.Call(token, "GET /countersign/tools", "").Is(http.StatusOK).Get("tools").([]any)
	for _, tool := range tools {
		names = append(names, tool.(exactjson.Object)["name"])
	}
	return names
}

func TestNoChildHasWhatItsParentLacks(t *testing.T) {
	const chains, attempts, depth = 80, 8, 4
	w := newWorld(t)
	w.Edit("countersign.yaml", "scopes: *scopes", "scopes: [orders:read, refunds:create, users:delete]") // narrows helper-bot's scopes
	w.Edit("policy/tools.yaml", "refunds:create: {max_ttl: 1m}", "refunds:create: {max_ttl: 4m}")
	w.Edit("policy/tools.yaml", "invoices:pay: {max_ttl: 1m}", "invoices:pay: {max_ttl: 3m}")
	g := w.Start()

	outcomes := map[string]int{}
	for seed := range uint64(chains) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		life := time.Duration(120+d.IntN(400)) * time.Second
		parent := g.Token(demo.Alice, demo.TokenClaims{
			"scope": d.scopes(), "exp": g.Now().Add(life).Unix(), "authorization_details": d.details(),
		})
		// The chain starts with the user's own token. It is a direct agent's, so it can list tools too.
		links := 1
		for range attempts {
			g.Advance(time.Duration(d.IntN(5)) * time.Second)
			scope, details := d.scopes(), d.details()
			r := g.Exchange([]string{bot, helper}[d.IntN(2)], parent, scope, string(exactjson.Encode(details)))
			if r.Status != http.StatusOK {
				outcomes[r.Is(http.StatusBadRequest).Text("error")]++
				continue
			}
			child := r.Text("access_token")
			has := rightsOf(t, child)
			asked := rights{strings.Fields(scope), has.expires, map[string]exactjson.Object{}}
			if scope == "" {
				asked.scopes = has.scopes
			}
			for _, detail := range details {
				asked.details[detail.(exactjson.Object)["type"].(string)] = detail.(exactjson.Object)
			}
			for name, bound := range map[string]rights{"its parent": rightsOf(t, parent), "its request": asked} {
				if more := has.beyond(bound); more != "" {
					t.Fatalf("seed %d: a child has more %s than %s:\n%v\n%v", seed, more, name, has, bound)
				}
			}
			if slices.Contains(has.scopes, "users:delete") || links > depth {
				t.Fatalf("seed %d: link %d has the scopes %q", seed, links, has.scopes)
			}
			if got, most := toolsOf(g, child), toolsOf(g, parent); !within(got, most) {
				t.Fatalf("seed %d: a child is offered %q, and its parent %q", seed, got, most)
			}
			parent, links = child, links+1
			outcomes[fmt.Sprint("depth ", links-1)]++
		}
	}
	t.Log(outcomes)
	// A gateway that refused every exchange would pass the checks above, so require each outcome.
	for _, outcome := range []string{"depth 1", "depth 4", "invalid_scope", "invalid_authorization_details", "invalid_request"} {
		if outcomes[outcome] < 10 {
			t.Errorf("the chains reached %q only %d times", outcome, outcomes[outcome])
		}
	}
}
