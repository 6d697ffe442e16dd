package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/node/service"
)

type nodeOptions struct {
	service.Config
	dpdkArgs, gateway string
}

func nodeCommand() *cobra.Command {
	var o nodeOptions
	cmd := &cobra.Command{
		Use:   "node {--iface IFACE | --dpdk ADDR}",
		Short: "Serve an interface to this host's programs, which then need no privileges",
		Long: `Node runs the node manager. It owns the NIC's queues, and carries the messages of
every program that attaches to its socket, over one connection for each key and host.
Any user may attach. Without the privileges for AF_XDP it uses kernel UDP, and says so.

With --dpdk it owns a DPDK port, which takes the build that "make dpdk" makes. Its
clients need neither DPDK nor cgo.

It runs until SIGTERM or SIGINT. If systemd passes it a socket, it uses that.`,
		Example: `  sudo xnic node --iface eth1
  sudo xnic node --iface 10.1.0.0/16 --port 7400 --cpu 3
  sudo xnic-dpdk node --dpdk 10.1.0.7 --dpdk-args "-a 0000:3b:00.0"`,
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Interface, "iface", "", "serve `IFACE`: a name, a subnet or an address, or the first of a list that this host has (default: XNIC_IFACE)")
	flags.TextVar(&o.DPDK.Addr, "dpdk", netip.Addr{}, "serve a DPDK port, and give it the IP address `ADDR`")
	flags.StringVar(&o.dpdkArgs, "dpdk-args", "", "the `ARGS` of EAL that name the port (default: XNIC_DPDK_ARGS)")
	flags.StringVar(&o.gateway, "gateway", "", "the port's `ROUTER` and prefix, as in 10.1.0.1/16 (default: XNIC_GATEWAY, or else none)")
	flags.StringVar(&o.Socket, "socket", "", "listen at `PATH` (default: XNIC_NODE_SOCKET, or else "+node.DefaultSocket+")")
	flags.Uint16Var(&o.Port, "port", 0, "the UDP `PORT` that other hosts send to (default: any)")
	flags.IntSliceVar(&o.CPUs, "cpu", nil, "bind the manager's thread to `CPU` (default: none)")
	flags.StringVar(&o.Metrics, "metrics", "", "serve Prometheus at http://`ADDR`/metrics (default: nowhere)")
	flags.StringVar(&o.CaptureDir, "capture-dir", os.Getenv("XNIC_CAPTURE_DIR"), "write the packets to a new pcap file in `FOLDER`")
	cmd.MarkFlagsMutuallyExclusive("iface", "dpdk")
	return cmd
}

// choosePort completes the choice of an interface or a DPDK port.
func (o *nodeOptions) choosePort() (err error) {
	if !o.DPDK.Addr.IsValid() {
		if o.dpdkArgs+o.gateway != "" {
			return errors.New("--dpdk-args and --gateway describe a DPDK port; give its address with --dpdk")
		}
		o.Interface = cmp.Or(o.Interface, os.Getenv("XNIC_IFACE"))
		if o.Interface == "" {
			return errors.New("name the interface to serve with --iface; ip -brief address lists them")
		}
		return nil
	}
	o.DPDK.Args = strings.Fields(cmp.Or(o.dpdkArgs, os.Getenv("XNIC_DPDK_ARGS")))
	gateway := cmp.Or(o.gateway, os.Getenv("XNIC_GATEWAY"))
	o.DPDK.Gateway, err = netip.ParsePrefix(gateway)
	if err != nil && gateway != "" {
		return fmt.Errorf("--gateway (or XNIC_GATEWAY) is %q and must be a router's address and the length of the link's prefix, "+
			"as in 10.0.0.254/24", gateway)
	}
	return nil
}

func (o *nodeOptions) run(cmd *cobra.Command, _ []string) error {
	if err := o.choosePort(); err != nil {
		return err
	}
	o.Socket = cmp.Or(o.Socket, os.Getenv("XNIC_NODE_SOCKET"))
	if passed := activation.Files(true); len(passed) > 0 {
		o.Listener = passed[0]
	}
	o.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	return service.Run(cmd.Context(), o.Config)
}
