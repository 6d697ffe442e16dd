package rpc

import (
	"context"
	"errors"

	"github.com/xnic-net/xnic/internal/observe"
	"github.com/xnic-net/xnic/proto/call"
)

// runOutcome returns the label for the end of a handler's run.
func runOutcome(outcome call.Outcome) observe.Outcome {
	switch outcome {
	case call.Failed:
		return observe.HandlerError
	case call.Panicked:
		return observe.Panic
	}
	return observe.OK
}

// failureOutcome returns the label for the error of a call. The context's error comes first, since it may be the cause of the other.
func failureOutcome(err error) observe.Outcome {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return observe.DeadlineExceeded
	case errors.Is(err, context.Canceled):
		return observe.Canceled
	case errors.As(err, new(*HandlerError)):
		return observe.HandlerError
	case errors.As(err, new(*PanicError)):
		return observe.Panic
	case errors.Is(err, ErrUnknownMethod):
		return observe.UnknownMethod
	case errors.Is(err, ErrTooLarge):
		return observe.TooLarge
	case errors.Is(err, ErrOverloaded):
		return observe.Overloaded
	case errors.Is(err, ErrUnavailable):
		return observe.Unavailable
	}
	return observe.Invalid
}
