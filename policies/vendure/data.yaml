# Roles that may read any order and ask for its refund. A person approves each such refund.
staff_roles: []

# Amounts are hundredths in every currency: 2500 is 25.00 USD, 25 JPY or 25.00 KWD.
# Add your currency here and to the budgets in tools.yaml; until then its refunds need two approvers.
refunds:
  automatic_up_to: {USD: 2500, EUR: 2500, GBP: 2500, JPY: 400000, KWD: 750}
  automatic_within_days: 30
  two_approvers_above: {USD: 100000, EUR: 100000, GBP: 100000, JPY: 15000000, KWD: 30000}
