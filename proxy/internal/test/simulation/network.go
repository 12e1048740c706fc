package simulation

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/upstream"
)

// RoundTrip simulates the network between a replica and the shop. Each request is one step.
func (r *replica) RoundTrip(req *http.Request) (reply *http.Response, err error) {
	w := r.world
	if req.Method == http.MethodGet {
		err = r.step(req.Context(), shopRead(), "GET "+req.URL.Path, func(v verdict) error {
			if reply = w.serve(req); v.fault == errorBefore {
				reply = status(http.StatusInternalServerError)
			}
			if v.fault == lostReply {
				return errInjected
			}
			return nil
		})
	} else {
		err = r.step(req.Context(), shopWrite(), "POST "+req.URL.Path, func(v verdict) (err error) {
			reply, err = w.carry(req, v)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// carry delivers a write to the shop, and applies the fault that was chosen for this step.
func (w *world) carry(req *http.Request, v verdict) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	if v.fault == neverLeft {
		return nil, fmt.Errorf("%w: %w", upstream.ErrNotSent, errInjected)
	}
	write := demo.Request{Method: req.Method, Path: req.URL.Path, Header: req.Header, Body: body}
	w.judge.left(write, v.fault == shopThrottle)

	switch v.fault {
	case frozenAtSocket:
		w.late.Add(1)
		if v.stall() >= absentAfter {
			w.judge.leftOverdue(write)
		}
		defer w.late.Add(-1)
	case lostRequest:
		return nil, errInjected
	case lateRequest: // it still arrives before the tool's absent_after
		w.late.Add(1)
		w.running.Add(1)
		go func() {
			defer w.rouse()
			defer w.running.Add(-1)
			time.Sleep(time.Duration(v.dice%90)*time.Second + time.Duration(v.dice))
			w.apply(write, demo.Done)
			w.late.Add(-1)
		}()
		return nil, errInjected
	case errorBefore:
		return status(http.StatusInternalServerError), nil
	case shopRefuses:
		return status(http.StatusUnprocessableEntity), nil
	case shopThrottle:
		return status(http.StatusTooManyRequests), nil
	case startsSlow:
		return w.apply(write, demo.Processing), nil
	case startsFailed:
		return w.apply(write, demo.Failed), nil
	}

	startAs := demo.Done
	if v.fault != none && v.dice%3 == 0 {
		startAs = demo.Processing
	}
	reply := w.apply(write, startAs)
	keepsReply := v.fault == none || v.fault == freeze || v.fault == crashAfter || v.fault == frozenBeforeClock ||
		(v.fault == frozenAtSocket && v.dice%2 == 0)
	if keepsReply {
		return reply, nil
	}
	_ = reply.Body.Close()
	switch v.fault {
	case badAfter:
		return status(http.StatusBadRequest), nil
	case errorAfter:
		return status(http.StatusInternalServerError), nil
	}
	return nil, errInjected
}

// apply hands a write to the shop, whose new refund starts with the status startAs.
func (w *world) apply(write demo.Request, startAs string) *http.Response {
	req := httptest.NewRequestWithContext(context.Background(), write.Method, write.Path, bytes.NewReader(write.Body))
	req.Header = write.Header
	w.shop.Inject(demo.Fault{StartAs: startAs})
	reply := w.serve(req)
	w.judge.moved()
	return reply
}

func (w *world) serve(req *http.Request) *http.Response {
	if req.Body == nil {
		req = req.Clone(req.Context())
		req.Body = http.NoBody
	}
	recorder := httptest.NewRecorder()
	w.shop.ServeHTTP(recorder, req)
	return recorder.Result()
}

func status(code int) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{}, Body: http.NoBody}
}
