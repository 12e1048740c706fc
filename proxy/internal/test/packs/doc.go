// Package packs has only tests. They run each pack under policies/, with the config file that comes
// with it, through a real gateway: against a real Medusa, against Stripe's stripe-mock, and against
// fakes of the other providers.
package packs
