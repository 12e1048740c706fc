// Package e2e contains the tests that go through a running gateway. They assert on the reason that
// the gateway gave, and on what the shop received.
package e2e
