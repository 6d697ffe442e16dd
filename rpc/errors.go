package rpc

import (
	"errors"
	"fmt"
)

// The errors of a call, for [errors.Is]. It may also match the error of its context, or one of package xnic.
var (
	// ErrNotRun comes with another error when the handler has not run and will not, so that the call is safe to repeat.
	// After any other error, the handler may have run, or may still be running.
	ErrNotRun = errors.New("the handler did not run")
	// ErrUnknownMethod means that the server has no handler of that name.
	ErrUnknownMethod = errors.New("unknown method")
	// ErrTooLarge means that the request is above Server.MaxRequestSize, or the reply above Client.MaxReplySize.
	ErrTooLarge = errors.New("too large")
	// ErrOverloaded means that this client has used up its share of the server's limits.
	ErrOverloaded = errors.New("the server is overloaded; make fewer calls at a time, or try again later")
	// ErrUnavailable means that no server could be reached, or that it was lost during the call.
	ErrUnavailable = errors.New("the server is unavailable")
)

var errNoServer = fmt.Errorf("%w: its endpoint is open, but is shutting down or serves no calls", ErrUnavailable)

// An Error is the failure of a call. Every error of [Client.Call] is one.
type Error struct {
	Method, Addr string
	// MayHaveRun is false if the error matches ErrNotRun.
	MayHaveRun bool
	Err        error
}

func (e *Error) Error() string {
	text := fmt.Sprintf("rpc: %q at %s: %v", e.Method, e.Addr, e.Err)
	var answered *HandlerError
	var panicked *PanicError
	switch {
	case !e.MayHaveRun:
		return text + "; " + ErrNotRun.Error()
	case errors.As(e.Err, &answered), errors.As(e.Err, &panicked):
		return text
	}
	return text + "; the handler may have run"
}

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// Is reports whether target is ErrNotRun, and applies.
func (e *Error) Is(target error) bool { return target == ErrNotRun && !e.MayHaveRun }

// A HandlerError is an error that the handler returned. Only its text travels, up to 16 KiB of it.
type HandlerError struct{ Message string }

func (e *HandlerError) Error() string { return e.Message }

// A PanicError is a panic of the handler. The server carries on.
type PanicError struct{ Value string }

func (e *PanicError) Error() string { return "the handler panicked: " + e.Value }
