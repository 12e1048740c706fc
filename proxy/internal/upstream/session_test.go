package upstream_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

const sessionToken = "session/token-0123"

func TestALoginsBodyTokenAndUse(t *testing.T) {
	t.Setenv("PASSWORD", "p&ss<word>")
	const password = "password: {env: PASSWORD}"
	for _, c := range []struct{ session, sent, header, want string }{
		{"json: {user: u, n: 7, " + password + "}, from: {body: data.token}", `"password":"p&ss<word>"`,
			"Authorization", "Bearer " + sessionToken},
		{"form: {user: u, " + password + "}, from: {header: X-Token}, as: {header: X-Key}", "password=p%26ss%3Cword%3E", "X-Key", sessionToken},
		{"xml: {l: {z: u, " + password + "}}, from: {body: r.t}, as: {cookie: s}", "<z>u</z><password>p&amp;ss&lt;word&gt;<", "Cookie",
			"node=2; s=" + sessionToken + "; sid=" + sessionToken},
		{"from: {cookie: sid}", "", "Cookie", "node=2; sid=" + sessionToken},
		{"from: {cookie: sid}, as: bearer", "", "Authorization", "Bearer " + sessionToken},
	} {
		var login, presented string
		s := newShop(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Token", sessionToken)
			w.Header()["Set-Cookie"] = []string{"sid=" + sessionToken + "; Path=/", "node=2", "old=x; Max-Age=0"}
			if r.URL.Path != "/login" {
				presented = r.Header.Get(c.header)
				fmt.Fprintf(w, `{"echo": %q, %[1]q: 1}`, sessionToken)
				return
			}
			body, _ := io.ReadAll(r.Body)
			if login = string(body); strings.HasPrefix(login, "<") {
				w.Header().Set("Content-Type", "text/xml")
				fmt.Fprintf(w, "<r><t>\n%s\n</t></r>", sessionToken)
				return
			}
			w.WriteHeader(http.StatusFound)
			fmt.Fprintf(w, `{"data": {"token": %q}}`, sessionToken)
		})
		f := connect(t, "", "{url: %q, auth: {session: {request: POST /login, %s}}}", s.URL, c.session)
		reply := f.must(f.read("acme"))
		if !strings.Contains(login, c.sent) || presented != c.want || strings.Contains(fmt.Sprint(reply.Value()), sessionToken) {
			t.Errorf("%s logged in with %s, presented %q, and shows %v", c.session, login, presented, reply.Value())
		}
	}
}

func TestMistakesInALogin(t *testing.T) {
	for session, want := range map[string]string{
		"json: {a: {Password: hunter2}}, from: {cookie: s}": "session.json.a.Password: write a password as {env",
		"json: {}, form: {}, from: {cookie: s}":             "give only one of json, form and xml",
		"from: {cookie: s, header: h}":                      "give exactly one of body, header and cookie",
		"from: {header: h}, as: cookie":                     "name the cookie to send it in",
		"from: {header: h}, as: baerer":                     `did you mean "bearer"?`,
		"from: {header: h}, as: {header: 'a b'}":            "not a valid name",
		"renew_after: 1h":                                   `"from" is required`,
	} {
		_, err := tryConnect(t, "", "{url: 'https://shop.invalid', auth: {session: {request: POST /login, "+session+"}}}")
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, want %s", session, err, want)
		}
	}
}
