//go:build race

package gatewaytest

// Race reports whether the tests run under the race detector.
const Race = true
