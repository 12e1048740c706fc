package upstream

import (
	"bytes"
	"errors"
	"fmt"
	"mime"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"countersign/proxy/internal/httpio"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/xmltree"
)

// Reading says how to turn the body of a reply into a value.
type Reading struct {
	Format Format               // if empty, the body is JSON if it can be, and otherwise what its Content-Type says
	Lists  []string             // the XML elements and form fields that are a list even if there is only one
	Keep   *exactjson.Selection // the parts that are used; nil for all. Flaws in other parts are ignored.

	// KeepRaw keeps the body's bytes for as long as the call lasts, for Reread and Excerpt.
	KeepRaw bool
}

var (
	htmlPage  = regexp.MustCompile(`^\x{feff}?\s*(<\?xml[^>]*>\s*)?<(?i:(!doctype\s+)?html)[\s>]`)
	formStart = regexp.MustCompile(`^\s*[^\s<{"=&]+=`)
)

// decode also returns the format that it read the body in.
func (how Reading) decode(data []byte, contentType string, reserve func(int64) error) (body any, format Format, err error) {
	if format = how.Format; format == "" || format == JSON {
		body, err = exactjson.DecodePart(data, exactjson.Generous, how.Keep, reserve)
		if format == JSON || !errors.Is(err, exactjson.ErrSyntax) {
			return body, JSON, err
		}
		format = formatOf(data, contentType)
	}
	if (format == XML || format == Form) && htmlPage.Match(data) {
		return nil, format, errors.New("it is an HTML page")
	}
	switch format {
	case XML:
		body, err = xmltree.Decode(data, xmltree.Options{
			Limits: exactjson.Generous, ContentType: contentType, Lists: how.Lists, Keep: how.Keep, Reserve: reserve,
		})
	case Form:
		body, err = how.decodeForm(data, contentType, reserve)
	case Text:
		if err = reserve(int64(len(data))); err == nil {
			body, err = textOf(data, contentType)
		}
	}
	return body, format, err
}

// formatOf returns the format of a body that is not valid JSON. It returns JSON for an HTML page or
// for broken JSON, which are errors and not answers.
func formatOf(data []byte, contentType string) Format {
	switch mediaType, _, _ := mime.ParseMediaType(contentType); {
	case strings.Contains(mediaType, "html") || bytes.IndexAny(bytes.TrimLeft(data, "\ufeff \t\r\n"), "{[") == 0:
	case strings.HasSuffix(mediaType, "/xml") || strings.HasSuffix(mediaType, "+xml"):
		return XML
	case mediaType == httpio.FormType:
		return Form
	case strings.HasPrefix(mediaType, "text/"):
		return Text
	}
	return JSON
}

// textOf converts text from the charset that its byte order mark or content type names, or else takes it as UTF-8.
func textOf(data []byte, contentType string) (string, error) {
	if encoding, name, certain := charset.DetermineEncoding(data, contentType); certain && name != "utf-8" {
		data, _ = encoding.NewDecoder().Bytes(data) // these decoders do not fail
	}
	if !utf8.Valid(data) {
		return "", errors.New("the text is not valid UTF-8, and its Content-Type names no other charset")
	}
	return strings.TrimPrefix(string(data), "\ufeff"), nil
}

// decodeForm refuses a field that is given twice, unless it is one of the Lists, because servers
// differ on which value counts.
func (how Reading) decodeForm(data []byte, contentType string, reserve func(int64) error) (exactjson.Object, error) {
	if limit := exactjson.Generous.Items; bytes.Count(data, []byte("&")) >= limit {
		return nil, fmt.Errorf("the form is %w of %d fields", exactjson.ErrTooLarge, limit)
	}
	if !formStart.Match(data) { // or any sentence would pass for a form with one field
		return nil, errors.New("it does not begin with NAME=")
	}
	unescape := func(escaped string) (string, error) {
		plain, err := url.QueryUnescape(escaped)
		if err != nil {
			return "", errors.New(`a "%" is not followed by two hexadecimal digits`)
		}
		return textOf([]byte(plain), contentType)
	}
	form := exactjson.Object{}
	for pair := range strings.SplitSeq(strings.TrimSpace(string(data)), "&") {
		escapedName, escapedValue, _ := strings.Cut(pair, "=")
		name, nameErr := unescape(escapedName)
		if _, used := how.Keep.Member(name); !used || pair == "" {
			continue
		}
		value, err := unescape(escapedValue)
		if err := errors.Join(nameErr, err, reserve(int64(len(pair))+2*exactjson.ValueCost)); err != nil {
			return nil, fmt.Errorf("the form field %.80q: %w", name, err)
		}
		switch earlier, again := form[name]; {
		case slices.Contains(how.Lists, name):
			list, _ := earlier.([]any)
			form[name] = append(list, value)
		case again:
			return nil, fmt.Errorf(`the form field %.80q is given twice; if it is a list, name it under "lists"`, name)
		default:
			form[name] = value
		}
	}
	return form, nil
}
