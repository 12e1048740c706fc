package config

import (
	"mime"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"countersign/proxy/internal/value/xmltree"
	"countersign/proxy/internal/value/yamlfile"
)

// This file has the checks that apply to every request which a file describes: a login in the config
// file, and the requests in tools.yaml.

// CutRequestLine splits a line such as "GET /orders/1", and reports a mistake if it is not one.
func CutRequestLine(at *yamlfile.Node, line string) (method, target string) {
	methods := []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	method, target, _ = strings.Cut(strings.TrimSpace(line), " ")
	method, target = strings.ToUpper(method), strings.TrimSpace(target)
	if line != "" && (!slices.Contains(methods, method) || !strings.HasPrefix(target, "/")) {
		at.Errorf("expected a method (%s) and a path that starts with /", strings.Join(methods, ", "))
	}
	return method, target
}

// CheckOneBody reports a request that has more than one of the keys.
func CheckOneBody(request *yamlfile.Node, keys ...string) {
	if given := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !request.Key(key).Present() }); len(given) > 1 {
		request.Errorf("give only one of %s and %s", strings.Join(keys[:len(keys)-1], ", "), keys[len(keys)-1])
	}
}

// CheckContentType reports a `content_type` that is malformed, or that would mislabel the body's encoding.
func CheckContentType(at *yamlfile.Node, contentType string) {
	if !at.Present() {
		return
	}
	switch mediaType, parameters, err := mime.ParseMediaType(contentType); {
	case err != nil || !strings.Contains(mediaType, "/") || !httpguts.ValidHeaderFieldValue(contentType):
		at.Errorf("expected a media type, such as application/merge-patch+json")
	case parameters["charset"] != "" && !strings.EqualFold(parameters["charset"], "utf-8"):
		at.Errorf("a body is always sent in UTF-8, so its charset cannot be %q", parameters["charset"])
	}
}

// CheckXML reports the keys of an `xml` body that cannot be written as XML. A key may end in "?".
func CheckXML(body *yamlfile.Node) {
	roots := 0
	for key, root := range body.Entries() {
		if roots++; strings.ContainsAny(key, "@#?") || root.IsSequence() {
			root.Errorf("the root of an XML body is one element, which is always present")
		}
	}
	if roots != 1 {
		body.Errorf("an XML body has exactly one root element")
	}
	checkXMLKeys(body)
}

func checkXMLKeys(n *yamlfile.Node) {
	for key, child := range n.Entries() {
		if err := xmltree.CheckKey(strings.TrimSuffix(key, "?")); err != nil {
			child.Errorf("%v", err)
		}
		checkXMLKeys(child)
	}
	for _, item := range n.Items() {
		checkXMLKeys(item)
	}
}

// CheckHeaderName reports a mistake if the name is not one that the config file or tools.yaml may
// set on an upstream request.
func CheckHeaderName(at *yamlfile.Node, name string) {
	transport := []string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "Accept-Encoding"}
	switch canonical := http.CanonicalHeaderKey(name); {
	case !httpguts.ValidHeaderFieldName(name):
		at.Errorf("%q is not a header name", name)
	case canonical == "Authorization":
		at.Errorf(`credentials belong under the upstream's "auth", as secrets`)
	case slices.Contains(transport, canonical):
		at.Errorf("the gateway sets this header itself")
	}
}
