// Package panics keeps a bug in one piece of work from crashing the whole process.
//
// net/http already recovers from a panic in a request's goroutine. Every other goroutine that
// handles data from a caller, a shop or a policy author must use Catch.
package panics

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Catch runs work, and turns a panic into an error that includes the stack trace. The panic's value
// might quote a call's arguments, so it is left out unless it is a runtime error.
func Catch(work func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case runtime.Error:
			err = &Error{cause.Error(), debug.Stack()}
		default:
			err = &Error{fmt.Sprintf("a value of type %T", cause), debug.Stack()}
		}
	}()
	return work()
}

// Error is a panic that was caught.
type Error struct {
	cause string
	stack []byte
}

func (e *Error) Error() string { return fmt.Sprintf("panic: %s\n%s", e.cause, e.stack) }
