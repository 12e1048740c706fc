// Package panics keeps a bug in one piece of work from ending the whole process.
//
// net/http does that for the goroutine of a request. Every other goroutine that
// handles a caller's, a shop's or an author's data needs Catch.
package panics

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Catch runs work, and returns a panic in it as an error that holds the stack.
// The panic's value is left out unless it is the runtime's, since it might quote an argument.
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
