// Package e2e holds the tests that go through a running gateway. Each asserts
// on the reason that was given, and on what the shop received.
package e2e
