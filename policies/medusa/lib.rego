# Functions that read Medusa's replies, for the expressions in tools.yaml.
package lib.medusa

import rego.v2

import data.countersign.ids

all_belong_to(orders, customer) if {
	is_array(orders)
	every order in orders { ids.same(order.customer_id, customer) }
}

# The amounts of a payment's captures (positive) and refunds (negative). The minus sign is added as
# text, because Rego's arithmetic on fractions is not exact.
ledger(payment) := array.concat(
	[$"{capture.amount}" | some capture in payment.captures],
	[$"-{refund.amount}" | some refund in payment.refunds],
)

# Medusa can answer 400 even after it has refunded. So only the errors from the checks that it makes
# before refunding count as refusals.
refused(response) if {
	response.status == 400
	strings.any_prefix_match(response.body.message, [
		"Invalid request:",
		"You are not allowed to refund more than the captured amount",
		"You cannot refund more than what is captured on the payment",
	])
}
