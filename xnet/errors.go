package xnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/xnic-net/xnic"
)

// networkName is the network that errors name.
const networkName = "xnic"

// netError makes an error match what package net would have returned.
func netError(err error) error {
	if errors.Is(err, xnic.ErrClosed) {
		return fmt.Errorf("%w: %w", net.ErrClosed, err)
	}
	return err
}

// dialError does the same for a dial.
func dialError(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return timeoutError{err}
	case errors.Is(err, xnic.ErrRefused), errors.Is(err, xnic.ErrWrongKey), errors.Is(err, xnic.ErrPeerClosed):
		return fmt.Errorf("%w: %w", syscall.ECONNREFUSED, err)
	case errors.Is(err, xnic.ErrPeerLost):
		return fmt.Errorf("%w: %w", syscall.EHOSTUNREACH, err)
	}
	return netError(err)
}

// A timeoutError is a dial whose context has expired.
type timeoutError struct{ error }

func (e timeoutError) Unwrap() []error { return []error{e.error, os.ErrDeadlineExceeded} }
func (timeoutError) Timeout() bool     { return true }
func (timeoutError) Temporary() bool   { return true }
