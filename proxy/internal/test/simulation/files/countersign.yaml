version: 1
environment: simulation
platform_tenant: acme
limits:
  policy_time: 1h
  open_holds: 3
  turn_wait: 110ms
issuers:
  - url: https://login.invalid
    jwks_file: ./jwks.json
    tenants: [acme]
    audience: countersign
    claims: {tenant: org_id, roles: roles}
agents:
  agent: {direct: true, scopes: ["refunds:create"]}
upstreams:
  shop:
    url: https://shop.invalid # never dialled: the simulation is the transport
    timeout: 2s
    webhook: {verify: stripe, secret: {file: webhook-secret}}
