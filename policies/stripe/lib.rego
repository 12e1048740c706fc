# Functions that read Stripe's replies, for the expressions in tools.yaml.
package lib.stripe

import rego.v2

import data.countersign.ids

all_belong_to(charges, customer) if {
	is_array(charges)
	every charge in charges { ids.same(charge.customer, customer) }
}

# A 409 or an idempotency_error is not a refusal. It means that another request used the same
# idempotency key, and that request may have made the refund.
refused(response) if {
	response.status in {400, 402, 403, 404}
	response.body.error.type in {"invalid_request_error", "card_error"}
}
