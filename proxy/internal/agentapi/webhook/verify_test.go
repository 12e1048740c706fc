package webhook

import (
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"testing"
	"time"
)

// The values are the example from the tests of the Standard Webhooks reference libraries.
func TestStandardWebhooksExample(t *testing.T) {
	header := http.Header{}
	header.Set("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek")
	header.Set("webhook-timestamp", "1614265330")
	header.Set("webhook-signature", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=")
	const secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	got, err := verify(t.Context(), "standard", secret, header, []byte(`{"test": 2432232314}`), time.Unix(1614265330, 0))
	if err != nil || got.id != "msg_p5jXN8AQM9LWM0D4loKWxJek" {
		t.Fatalf("got %+v, %v", got, err)
	}
}

// FuzzVerify signs one body, and checks that no headers can make a different body verify.
func FuzzVerify(f *testing.F) {
	const secret, signed, timestamp = "c2VjcmV0LWZvci1mdXp6aW5n", `{"id":"evt_1"}`, "1800000000"
	key, _ := base64.StdEncoding.DecodeString(secret)
	f.Add("t="+timestamp+",v1="+hex.EncodeToString(sign(secret, []byte(timestamp+"."+signed))), timestamp, "msg_1", signed)
	f.Add(base64.StdEncoding.EncodeToString(sign(secret, []byte(signed))), timestamp, "msg_1", signed)
	f.Add("v1,"+base64.StdEncoding.EncodeToString(sign(string(key), []byte("msg_1."+timestamp+"."+signed))), timestamp, "msg_1", signed)
	f.Add("t=,v1=,v1", "-9223372036854775808", "", "")
	f.Fuzz(func(t *testing.T, signature, at, id, body string) {
		header := http.Header{"Webhook-Timestamp": {at}, "Webhook-Id": {id}}
		for _, name := range []string{"Stripe-Signature", "X-Shopify-Hmac-Sha256", "X-Wc-Webhook-Signature", "Webhook-Signature"} {
			header.Set(name, signature)
		}
		for _, scheme := range []string{"stripe", "shopify", "woocommerce", "standard"} {
			got, err := verify(t.Context(), scheme, secret, header, []byte(body), time.Unix(1800000000, 0))
			if err == nil && (body != signed || got.id == "") {
				t.Fatalf("%s took the body %q as %+v", scheme, body, got)
			}
		}
	})
}
