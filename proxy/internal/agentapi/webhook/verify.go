package webhook

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/memory"
)

// tolerance is how far a delivery's signed timestamp may be from the current time.
const tolerance = 5 * time.Minute

var errSignature = errors.New("its signature does not verify")

// delivery is a request whose signature has been verified.
type delivery struct {
	id      string // taken from signed data, so that a replay cannot look like a new event
	kind    string
	account string
	body    any
}

func verify(ctx context.Context, scheme, secret string, header http.Header, body []byte, now time.Time) (d delivery, err error) {
	switch scheme {
	case "stripe":
		err = verifyStripe(secret, header.Get("Stripe-Signature"), body, now)
	case "shopify":
		err = verifyBody(secret, header.Get("X-Shopify-Hmac-Sha256"), body)
		d.kind, d.account = header.Get("X-Shopify-Topic"), header.Get("X-Shopify-Shop-Domain")
	case "woocommerce":
		err = verifyBody(secret, header.Get("X-Wc-Webhook-Signature"), body)
		d.kind, d.account = header.Get("X-Wc-Webhook-Topic"), header.Get("X-Wc-Webhook-Source")
	default:
		err = verifyStandard(secret, header, body, now)
		d.id = header.Get(standard.HeaderWebhookID)
	}
	if err != nil {
		return delivery{}, err
	}
	// A signed body that is not JSON is still accepted. It matches no operation, so a person sees it
	// in the list of unmatched events.
	d.body, err = exactjson.DecodePart(body, exactjson.Generous, nil, func(bytes int64) error { return memory.Reserve(ctx, bytes) })
	if errors.Is(err, memory.ErrFull) {
		return delivery{}, err
	}
	if scheme == "stripe" || scheme == "standard" {
		d.kind, d.account = field(d.body, "type"), field(d.body, "account")
	}
	if scheme == "stripe" {
		d.id = field(d.body, "id")
	}
	if d.id == "" {
		sum := sha256.Sum256(body)
		d.id = hex.EncodeToString(sum[:16])
	}
	return d, nil
}

func field(body any, name string) string {
	value, _ := exactjson.Lookup(body, name)
	text, _ := exactjson.Text(value)
	return text
}

func sign(secret string, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

func verifyBody(secret, signature string, body []byte) error {
	if given, err := base64.StdEncoding.DecodeString(signature); err != nil || !hmac.Equal(given, sign(secret, body)) {
		return errSignature
	}
	return nil
}

// verifyStripe checks a Stripe-Signature header, which has the form "t=…,v1=…". While a secret is
// being rotated, the header has two v1 signatures, and either may match.
func verifyStripe(secret, header string, body []byte, now time.Time) error {
	var timestamp string
	var signatures [][]byte
	for pair := range strings.SplitSeq(header, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); name {
		case "t":
			timestamp = value
		case "v1":
			if signature, err := hex.DecodeString(value); err == nil {
				signatures = append(signatures, signature)
			}
		}
	}
	want := sign(secret, []byte(timestamp+"."), body)
	if !slices.ContainsFunc(signatures, func(given []byte) bool { return hmac.Equal(given, want) }) {
		return errSignature
	}
	return checkAge(timestamp, now)
}

func verifyStandard(secret string, header http.Header, body []byte, now time.Time) error {
	verifier, err := standard.NewWebhook(secret)
	if err != nil {
		return errors.New("the gateway's secret for this webhook is not base64, as Standard Webhooks requires")
	}
	if verifier.VerifyIgnoringTimestamp(body, header) != nil {
		return errSignature
	}
	return checkAge(header.Get(standard.HeaderWebhookTimestamp), now)
}

func checkAge(timestamp string, now time.Time) error {
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if err != nil || seconds < now.Add(-tolerance).Unix() || seconds > now.Add(tolerance).Unix() {
		return fmt.Errorf("it was not signed within %s of now", tolerance)
	}
	return nil
}
