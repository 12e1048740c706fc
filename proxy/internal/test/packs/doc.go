// Package packs has no code. Its tests run the folders under policies/, with the
// operator's files that come with them, through a real gateway: against a real
// Medusa, against Stripe's stripe-mock, and against fakes of the other providers.
package packs
