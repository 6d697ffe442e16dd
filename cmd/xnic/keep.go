package main

import (
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/device/xdpdev"
)

func keepCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keep IFACE",
		Short: "Keep the XDP program attached between jobs",
		Long: `Keep attaches xnic's XDP program to IFACE in native mode, or to every NIC below it if
it is a bond, a VLAN or a bridge, and holds it there until it is interrupted. Most
drivers reset the link when a program comes or goes; while this runs, jobs cause no
reset. It takes no queue and uses no CPU.

To remove the program, end this command. It goes once the last endpoint has closed too.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			keeper, err := xdpdev.Keep(args[0])
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.ErrOrStderr(), "keeping the XDP program on", strings.Join(keeper.NICs, ", "))
			notifyReady()
			<-ctx.Done()
			return keeper.Close()
		},
	}
}

// notifyReady lets systemd start the units that come after this one. If it is not told, it says so itself.
func notifyReady() {
	conn, err := net.Dial("unixgram", os.Getenv("NOTIFY_SOCKET"))
	if err != nil {
		return
	}
	defer conn.Close()
	_, _ = conn.Write([]byte("READY=1"))
}
