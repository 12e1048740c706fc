package config

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/xmltree"
	"countersign/proxy/internal/value/yamlfile"
)

// Session says how to log in to an upstream, where the reply has the session's token, and how to
// present that token.
type Session struct {
	At          *yamlfile.Node  `yaml:"-"`
	Line        string          `yaml:"request,required"`
	Headers     map[string]Name `yaml:"headers"`
	JSON        *Tree           `yaml:"json"`
	Form        *Tree           `yaml:"form"`
	XML         *Tree           `yaml:"xml"`
	ContentType string          `yaml:"content_type"`
	Status      int             `yaml:"status"` // that of a successful login; 0 for any below 400
	From        struct {
		Body   string `yaml:"body"` // a dotted path
		Header string `yaml:"header"`
		Cookie string `yaml:"cookie"`
	} `yaml:"from,required"`
	As         SessionUse    `yaml:"as"`
	RenewAfter time.Duration `yaml:"renew_after"`

	Method, Path string // the two parts of Line
}

// SessionUse says how a session's token is presented. If both fields are empty, it is a bearer token.
type SessionUse struct {
	Header string `yaml:"header"`
	Cookie string `yaml:"cookie"`
}

// UnmarshalNode reads bearer, cookie, {header: NAME} or {cookie: NAME}. The two words are resolved by checkSession.
func (u *SessionUse) UnmarshalNode(n *yamlfile.Node) {
	type fields SessionUse
	if n.IsMapping() {
		n.Decode((*fields)(u))
	} else {
		n.OneOf("bearer", "cookie")
	}
}

func (c *Config) checkSession(s *Session) {
	s.Method, s.Path = CutRequestLine(s.At.Key("request"), s.Line)
	for name, value := range s.Headers {
		if http.CanonicalHeaderKey(name) != "Authorization" || !value.IsSecret() {
			CheckHeaderName(s.At.Key("headers").Key(name), name)
		}
		c.registerSecrets(value.secret)
	}
	CheckOneBody(s.At, "json", "form", "xml")
	CheckContentType(s.At.Key("content_type"), s.ContentType)
	for _, body := range []*Tree{s.JSON, s.Form, s.XML} {
		if body != nil {
			c.registerSecrets(body.Secrets()...)
			checkNoPlainPassword(body.at)
		}
	}
	if s.Form != nil && !s.Form.at.IsMapping() {
		s.Form.at.Errorf("expected keys and values")
	}
	if s.XML != nil {
		CheckXML(s.XML.at)
	}

	if at := s.At.Key("status"); at.Present() && (s.Status < http.StatusOK || s.Status >= http.StatusBadRequest) {
		at.Errorf("expected a status from 200 to 399")
	}
	from, as := s.At.Key("from"), s.At.Key("as")
	if given := s.From.Body + s.From.Header + s.From.Cookie; from.Present() &&
		(given == "" || given != cmp.Or(s.From.Body, s.From.Header, s.From.Cookie)) {
		from.Errorf("give exactly one of body, header and cookie")
	}
	if as.Value() == "cookie" || !as.Present() {
		s.As.Cookie = s.From.Cookie
	}
	switch name := s.As.Header + s.As.Cookie; {
	case as.Value() == "cookie" && name == "":
		as.Errorf("the token does not come from a cookie, so name the cookie to send it in: {cookie: NAME}")
	case as.IsMapping() && (s.As.Header == "") == (s.As.Cookie == ""):
		as.Errorf("give exactly one of header and cookie")
	case name != "" && !httpguts.ValidHeaderFieldName(name):
		as.Errorf("%q is not a valid name", name)
	}
}

// checkNoPlainPassword keeps passwords out of the config file, as every other kind of credential does.
func checkNoPlainPassword(n *yamlfile.Node) {
	for key, child := range n.Entries() {
		if _, isText := exactjson.Text(child.Value()); isText && strings.HasSuffix(strings.ToLower(key), "password") {
			child.Errorf("write a password as {env: NAME} or {file: PATH}, never as the value itself")
		}
		checkNoPlainPassword(child)
	}
}

// Tree is the body of a login request. Any of its values may be a Secret.
type Tree struct {
	at       *yamlfile.Node
	secret   *Secret
	keys     []string // of a mapping, in the file's order
	children []*Tree  // the values of a mapping, or the items of a list
}

// UnmarshalNode reads any YAML value. A mapping whose only key is env or file is a secret.
func (t *Tree) UnmarshalNode(n *yamlfile.Node) {
	t.at = n
	nodes := n.Items()
	for key, child := range n.Entries() {
		t.keys, nodes = append(t.keys, key), append(nodes, child)
	}
	if len(t.keys) == 1 && (t.keys[0] == "env" || t.keys[0] == "file") {
		n.Decode(&t.secret)
		return
	}
	for _, node := range nodes {
		child := &Tree{}
		child.UnmarshalNode(node)
		t.children = append(t.children, child)
	}
}

// Secrets returns the secrets in the tree.
func (t *Tree) Secrets() []*Secret {
	if t.secret != nil {
		return []*Secret{t.secret}
	}
	var secrets []*Secret
	for _, child := range t.children {
		secrets = append(secrets, child.Secrets()...)
	}
	return secrets
}

// Reveal returns the tree with its secrets' current values. With ordered, its mappings are xmltree.Members.
func (t *Tree) Reveal(ordered bool) (any, error) {
	if t.secret != nil {
		return t.secret.Reveal()
	}
	values := make([]any, len(t.children))
	for i, child := range t.children {
		var err error
		if values[i], err = child.Reveal(ordered); err != nil {
			return nil, err
		}
	}
	switch {
	case t.at.IsSequence():
		return values, nil
	case !t.at.IsMapping():
		return t.at.Value(), nil
	}
	members := make(xmltree.Members, len(values))
	for i, value := range values {
		members[i] = xmltree.Member{Key: t.keys[i], Value: value}
	}
	if ordered {
		return members, nil
	}
	return members.Object(), nil
}
