package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/memory"
)

const (
	// maxQuiet limits how long one Retry-After header can stop an account's requests.
	maxQuiet = 10 * time.Minute
	// minSecret is the length of the shortest credential that is removed from replies. A shorter
	// one would match ordinary data.
	minSecret = 8
)

// Response is an upstream's whole reply.
type Response struct {
	Status  int
	Header  http.Header
	Body    any       // nil if there is none, or if it is not JSON
	NotJSON bool      // there is a body, and it could not be read as JSON
	RetryAt time.Time // from Retry-After, or zero
}

// TooLargeError means that a reply exceeded limits.reply_bytes. Its Response has no Body.
type TooLargeError struct {
	*Response
	limit int64
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the reply (status %d) is larger than limits.reply_bytes (%d)", e.Status, e.limit)
}

// OK reports whether the status is 2xx.
func (r *Response) OK() bool { return r.Status >= 200 && r.Status < 300 }

// Value returns the reply as expressions see it.
func (r *Response) Value() exactjson.Object {
	headers := make(exactjson.Object, len(r.Header))
	for name, values := range r.Header {
		headers[strings.ToLower(name)] = values[0]
	}
	return exactjson.Object{"status": exactjson.Int(int64(r.Status)), "headers": headers, "body": r.Body}
}

// readResponse reads and decodes a reply. The size limit applies to the decompressed body.
func (c *Client) readResponse(
	ctx context.Context, reply *http.Response, keep *exactjson.Selection, reserve func(context.Context, int64) error, secrets []string,
) (*Response, error) {
	limit := c.options.ReplyBytes
	text := &reservingReader{Reader: io.LimitReader(reply.Body, limit+1), reserve: func(bytes int64) error { return reserve(ctx, bytes) }}
	defer func() { memory.Release(ctx, text.reserved) }()
	data, err := io.ReadAll(text)
	if err != nil {
		return nil, fmt.Errorf("the reply (status %d) was cut short: %w", reply.StatusCode, err)
	}
	r := &Response{Status: reply.StatusCode, Header: reply.Header, RetryAt: retryAfter(reply.Header, c.options.Now())}
	if int64(len(data)) > limit {
		return nil, &TooLargeError{r, limit}
	}
	if len(bytes.TrimSpace(data)) > 0 {
		body, err := exactjson.DecodePart(data, exactjson.Generous, keep, text.reserve)
		if errors.Is(err, memory.ErrFull) {
			return nil, err
		}
		if r.NotJSON = err != nil; !r.NotJSON {
			r.Body = scrub(body, secrets)
		}
	}
	return r, nil
}

// reservingReader reserves memory for a body as it is read. While it waits for memory, the rest of
// the body stays in the socket.
type reservingReader struct {
	io.Reader
	reserve  func(bytes int64) error
	reserved int64
}

func (r *reservingReader) Read(into []byte) (int, error) {
	n, err := r.Reader.Read(into)
	cost := 2 * int64(n) // io.ReadAll copies its pieces into one
	if err := r.reserve(cost); err != nil {
		return 0, err
	}
	r.reserved += cost
	return n, err
}

// scrub removes credentials that a shop echoes in the string values of a body, so that a tool's
// `reply` does not show them.
func scrub(value any, secrets []string) any {
	switch v := value.(type) {
	case string:
		for _, secret := range secrets {
			if len(secret) >= minSecret && strings.Contains(v, secret) {
				v = strings.ReplaceAll(v, secret, "[credential]")
				value = v
			}
		}
	case []any:
		for i, item := range v {
			v[i] = scrub(item, secrets)
		}
	case exactjson.Object:
		for key, field := range v {
			v[key] = scrub(field, secrets)
		}
	}
	return value
}

// retryAfter returns the time that a Retry-After header asks for, or zero. The header has either
// seconds (some shops send a fraction) or an HTTP date.
func retryAfter(header http.Header, now time.Time) time.Time {
	text := header.Get("Retry-After")
	if text == "" {
		return time.Time{}
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 {
		return now.Add(time.Duration(min(seconds, maxQuiet.Seconds()) * float64(time.Second)))
	}
	if at, err := http.ParseTime(text); err == nil {
		return now.Add(min(at.Sub(now), maxQuiet))
	}
	return time.Time{}
}
