package tools.list_orders

import rego.v2

import data.countersign.ids

# tools.yaml pins the list to this customer.
grant contains "own_orders" if ids.known(input.principal.claims.customer)
