package catalog

import (
	"errors"
	"fmt"
	"net/http"

	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/upstream"
	"countersign/proxy/internal/value/exactjson"
)

// Handling tells the upstream client how to read the reply to a read, and how to recognize one that is not ok.
func (r *Request) Handling(purpose identity.Purpose, roots exactjson.Object, used *exactjson.Selection) upstream.Handling {
	return upstream.Handling{
		Purpose: purpose,
		Reading: upstream.Reading{Format: r.Reads, Lists: r.Lists, Keep: used},
		Usable: func(reply *upstream.Response) bool {
			return !errors.Is(r.check(With(roots, "response", reply.Value()), reply), ErrNotOK)
		},
	}
}

// isSurprise reports whether a reply is in a format that nothing in the request leads one to expect.
// It may be an answer, or a proxy's page with status 200. It counts as an answer only if it has what
// the policy looks for.
func (r *Request) isSurprise(reply *upstream.Response) bool {
	return reply.Guessed && r.XML == nil && r.Lists == nil
}

var errSurprise = fmt.Errorf(`%w: its body is not JSON; if that is expected, say so with "reads"`, ErrNotOK)

// Result returns what the agent may see of the reply to a read's `send`. An error is ErrMissing or ErrNotOK.
func (t *Tool) Result(roots exactjson.Object, reply *upstream.Response) (any, error) {
	if err := t.Send.check(With(roots, "response", reply.Value()), reply); err != nil {
		return nil, err
	}
	result := t.Reply.Cut(reply.Body)
	if t.Send.isSurprise(reply) && exactjson.Equal(result, exactjson.Object{}) {
		return nil, errSurprise
	}
	return result, nil
}

// check returns nil if the reply to a read can be used, and otherwise ErrMissing or ErrNotOK.
func (r *Request) check(roots exactjson.Object, reply *upstream.Response) error {
	if r.GraphQL != nil {
		if failures, _ := exactjson.Lookup(reply.Body, "errors"); !reply.OK() || (failures != nil && !exactjson.Equal(failures, []any{})) {
			return fmt.Errorf("%w: GraphQL errors, with status %d", ErrNotOK, reply.Status)
		}
	} else if reply.Status == http.StatusNotFound || reply.Status == http.StatusGone {
		return ErrMissing
	}
	if reply.Unreadable != nil && reply.OK() { // the conditions would see no body, and might call that "missing"
		return fmt.Errorf("%w: %w", ErrNotOK, reply.Unreadable)
	}
	if r.OK != nil {
		if ok, err := r.OK.isTrue(roots); !ok {
			return errors.Join(fmt.Errorf(`%w: the condition "ok" is not true, with status %d`, ErrNotOK, reply.Status), err)
		}
	}
	switch missing, err := r.Missing.isTrue(roots); {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrNotOK, err)
	case missing:
		return ErrMissing
	case !reply.OK():
		return fmt.Errorf("%w: status %d", ErrNotOK, reply.Status)
	}
	return nil
}
