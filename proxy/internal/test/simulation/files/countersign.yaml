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
    auth:
      session:
        request: POST /login
        json: {user: gateway, password: {file: shop-password}}
        from: {body: data.token}
        renew_after: 30m
    identity: {header: Countersign-Identity}
    breaker: {after: 3, retry: 5s} # each story lowers "after" to a number from 1 to this one
    webhook: {verify: stripe, secret: {file: webhook-secret}}
