# Roles that may read any payment and ask for its refund. A person approves each such refund.
staff_roles: []

# A payment belongs to a customer if its custom_id is this prefix and then the customer's id.
# Many checkouts put an order number there, and the prefix keeps order 42 from belonging to customer 42.
customer_prefix: "customer:"

# Amounts are minor units: 2500 is 25.00 USD or 2500 JPY.
# Add your currency here and to the budgets in tools.yaml; until then its refunds need two approvers.
refunds:
  automatic_up_to: {USD: 2500, EUR: 2500, GBP: 2500, JPY: 4000}
  automatic_within_days: 30
  two_approvers_above: {USD: 100000, EUR: 100000, GBP: 100000, JPY: 150000}
