// Command xnic measures xnic and makes its keys.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

const exitInterrupted = 130 // as a shell reports SIGINT

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	root := &cobra.Command{
		Use:           "xnic",
		Short:         "Reliable tagged messages over AF_XDP",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(benchCommand(), benchWorkerCommand(), keygenCommand())

	switch err := root.ExecuteContext(ctx); {
	case err == nil:
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "xnic: interrupted")
		os.Exit(exitInterrupted)
	default:
		// The library's own errors come with the prefix.
		fmt.Fprintln(os.Stderr, "xnic:", strings.TrimPrefix(err.Error(), "xnic: "))
		os.Exit(1)
	}
}
