package openapi

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"golang.org/x/net/http/httpguts"
)

const configTemplate = `# The config file: addresses, credentials and who is trusted.
# Relative paths are relative to this file. A secret is {env: NAME} or {file: PATH}.
version: 1
environment: test
platform_tenant: main # its operators may pause the gateway, and its auditors read the audit log

issuers:
  - url: https://login.example.com # TODO your login server; its keys are found through OIDC discovery
    # jwks_file: ./jwks.json # or in this file
    tenants: [main] # with one tenant, tokens need not name it
    audience: countersign
    console: # tokens of the people who approve; they need the role ` + "`supervisor`" + `
      audience: countersign-console
      clients: [back-office]
    claims:
      roles: roles
      extra:
        customer: customer_id # the token claim that contains the API's id for this user

agents:
  support-bot: # exchanges the user's token for a short, narrow one
    secret: {env: SUPPORT_BOT_SECRET}
    scopes: %s

upstreams:
  %s:
    url: %s # TODO check it: this is where the credential goes
    auth:
      %s
`

func renderConfig(spec *openapi3.T, upstream string, tools []*Tool) []byte {
	var scopes []string
	for _, t := range tools {
		scopes = append(scopes, t.Name)
	}
	server := serverURL(spec)
	return fmt.Appendf(nil, configTemplate,
		list(scopes), scalar(upstream), scalar(server.String()), auth(spec, server, strings.ToUpper(upstream)))
}

// serverURL returns the URL of the document's first server. Whatever the document leaves open, such
// as the host, is filled with an example value.
func serverURL(spec *openapi3.T) *url.URL {
	base := &url.URL{Scheme: "https", Host: "api.example.com"}
	if len(spec.Servers) == 0 || spec.Servers[0] == nil {
		return base
	}
	server := spec.Servers[0]
	given := resolve(base, placeholder.ReplaceAllStringFunc(server.URL, func(name string) string {
		if variable := server.Variables[strings.Trim(name, "{}")]; variable != nil {
			return variable.Default
		}
		return "example"
	}))
	return cmp.Or(given, base)
}

// resolve resolves reference against base, and returns it in the form that the config file accepts.
// It returns nil unless the result is an http or https URL.
func resolve(base *url.URL, reference string) *url.URL {
	given, err := base.Parse(reference)
	if err != nil || given.Host == "" || (given.Scheme != "http" && given.Scheme != "https") {
		return nil
	}
	return &url.URL{Scheme: given.Scheme, Host: given.Host, Path: strings.TrimRight(given.Path, "/")}
}

// auth drafts the upstream's `auth` from the first security scheme, by name, that the gateway
// supports. It uses Basic only if no other scheme fits, and a bearer token if none does.
func auth(spec *openapi3.T, server *url.URL, prefix string) string {
	bearer := fmt.Sprintf("bearer: {env: %s_KEY}", prefix)
	if spec.Components == nil {
		return bearer
	}
	fallback, schemes := bearer, spec.Components.SecuritySchemes
	for _, name := range slices.Sorted(maps.Keys(schemes)) {
		if schemes[name] == nil || schemes[name].Value == nil {
			continue
		}
		switch s := schemes[name].Value; {
		case s.Type == "http" && strings.EqualFold(s.Scheme, "bearer"):
			return bearer
		case s.Type == "http" && strings.EqualFold(s.Scheme, "basic"):
			fallback = fmt.Sprintf("basic: {user: {env: %[1]s_USER}, password: {env: %[1]s_PASSWORD}}", prefix)
		case s.Type == "apiKey" && s.In == openapi3.ParameterInHeader && httpguts.ValidHeaderFieldName(s.Name):
			return fmt.Sprintf("header: {name: %s, value: {env: %s_KEY}}", scalar(s.Name), prefix)
		case s.Flows != nil && s.Flows.ClientCredentials != nil:
			if token := resolve(server, s.Flows.ClientCredentials.TokenURL); token != nil {
				return fmt.Sprintf("oauth2: {token_url: %s, client_id: {env: %[2]s_CLIENT_ID}, client_secret: {env: %[2]s_CLIENT_SECRET}}",
					scalar(token.String()), prefix)
			}
		}
	}
	return fallback
}
