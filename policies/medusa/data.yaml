# Roles that may read any order and ask for its refund. A person approves each such refund.
staff_roles: []

# Set this for a Medusa older than 2.23. Until you do, such a Medusa refuses every refund.
medusa_before_2_23: false

# Amounts are minor units: 2500 is 25.00 USD, 2500 JPY or 2.500 KWD.
# Add your currency here and to the budgets in tools.yaml; until then its refunds need two approvers.
refunds:
  automatic_up_to: {USD: 2500, EUR: 2500, GBP: 2500, JPY: 4000, KWD: 7500}
  automatic_within_days: 30
  two_approvers_above: {USD: 100000, EUR: 100000, GBP: 100000, JPY: 150000, KWD: 300000}
  # Payment providers that record a refund and move no money. A person approves each of their refunds.
  manual_providers: [pp_system_default]
