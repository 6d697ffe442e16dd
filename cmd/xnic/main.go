//go:build !manual

// Command xnic starts jobs, checks hosts, measures xnic and makes its keys.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/xnic-net/xnic/internal/secret"
	"github.com/xnic-net/xnic/pmi/launch"
)

const exitInterrupted = 130 // as a shell reports SIGINT

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	var failure *launch.Failure
	var status exitStatus
	switch err := rootCommand().ExecuteContext(ctx); {
	case err == nil:
	case errors.As(err, &status):
		os.Exit(int(status))
	case errors.As(err, &failure):
		if failure.Signal != syscall.SIGPIPE { // No command complains of "| head".
			fmt.Fprintln(os.Stderr, "xnic:", secret.Hide(failure))
		}
		dieOf(failure.Signal)
		os.Exit(failure.Status)
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "xnic: interrupted")
		os.Exit(exitInterrupted)
	default:
		// The library's own errors come with the prefix.
		fmt.Fprintln(os.Stderr, "xnic:", strings.TrimPrefix(secret.Hide(err).Error(), "xnic: "))
		os.Exit(1)
	}
}
