package web

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"
	"time"

	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/console/login"
	"countersign/proxy/internal/httpio"
	"countersign/proxy/internal/value/problem"
)

const (
	maxForm      = 64 << 10
	noticeCookie = "countersign_notice"
)

// visit is one request. Its session and actor are nil until someone is signed in.
type visit struct {
	*http.Request
	w       http.ResponseWriter
	session *login.Session
	actor   *admin.Actor
	now     time.Time
	form    url.Values
	refusal *problem.Problem // of the form that was just sent
}

func (s *Site) visit(w http.ResponseWriter, r *http.Request) (*visit, error) {
	v := &visit{Request: r, w: w, now: s.admin.Ledger.Now()}
	var err error
	if v.session, err = s.login.Session(r); v.session != nil {
		v.actor = s.admin.Actor(v.session.Person, httpio.RequestID(w))
	}
	return v, err
}

// field returns what was typed, with the line ends that the person saw.
func (v *visit) field(name string) string {
	return strings.TrimSpace(strings.ReplaceAll(v.form.Get(name), "\r\n", "\n"))
}

// query is field for a filter.
func (v *visit) query(name string) string { return strings.TrimSpace(v.URL.Query().Get(name)) }

type (
	page    func(*visit) (*view, error)
	actions map[string]func(*visit) (notice string, err error) // by the form's `do`
)

func (s *Site) show(p page) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch v, err := s.visit(w, r); {
		case err != nil:
			s.fail(v, err)
		case v.session == nil:
			http.Redirect(w, r, s.loginURL(r.URL.RequestURI(), false), http.StatusSeeOther)
		default:
			s.present(v, p)
		}
	}
}

func (s *Site) act(p page, known actions) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v, err := s.visit(w, r)
		if err == nil && v.session == nil {
			s.askToSignIn(v, http.StatusForbidden, "You are signed out", "Nothing was done. Sign in, and then try again.", r.URL.RequestURI(), false)
			return
		}
		if err == nil {
			err = v.readForm()
		}
		if err != nil {
			s.fail(v, err)
			return
		}
		var notice string
		switch do := known[v.field("do")]; {
		case do == nil:
			err = problem.New(problem.MalformedRequest, "That is not something that this page can do.")
		case !v.session.Fresh:
			err = problem.New(problem.Denied, "Your sign-in is too old to act with, so nothing was done. Sign in again first.")
		default:
			notice, err = do(v)
		}
		if err != nil {
			v.refusal = httpio.Told(s.log, err, httpio.RequestID(w))
			s.present(v, p)
			return
		}
		s.login.SetCookie(w, noticeCookie, url.QueryEscape(notice), time.Minute)
		http.Redirect(w, r, s.base+r.URL.RequestURI(), http.StatusSeeOther)
	}
}

// readForm accepts only a form that this console showed to this person.
func (v *visit) readForm() error {
	body, err := httpio.Body(v.Request, maxForm)
	if err != nil {
		return err
	}
	if v.form, err = url.ParseQuery(string(body)); err != nil {
		return problem.New(problem.MalformedRequest, "The form cannot be read.")
	}
	if subtle.ConstantTimeCompare([]byte(v.form.Get("token")), []byte(v.session.FormToken)) != 1 {
		return problem.New(problem.Denied, "That page was opened under another sign-in, so nothing was done. Open it again.")
	}
	return nil
}
