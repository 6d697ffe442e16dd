package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/hwreport"
)

type reportOptions struct {
	hwreport.Config
	rsh, output, bench string
}

func reportCommand() *cobra.Command {
	var o reportOptions
	cmd := &cobra.Command{
		Use:   "report ADDR PEER",
		Short: "Test and measure two machines, and write one report",
		Long: `Report describes the card, driver, kernel and settings of two hosts, measures xnic between
them beside TCP, and with --tests runs the hardware tests. ADDR is this host's address on
the NIC to use, and PEER the other's. Both need root, and the same architecture.

It copies itself to a temporary folder on the peer, and removes that at the end. The report
holds the hosts' names and addresses, and no key.

It attaches XDP programs, for which some drivers reset the link. So use hosts that can spare
the NIC, and let --login name the peer on another network if there is one.`,
		Example: `  sudo xnic report 10.0.0.1 10.0.0.2 --login root@b
  make report ADDR=10.0.0.1 PEER=10.0.0.2`,
		Args: cobra.ExactArgs(2),
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.output, "output", "o", "xnic-report.md", "write the report to `FILE`")
	flags.StringVar(&o.Login, "login", "", "log in to the peer as `USER@HOST` (default root@PEER)")
	flags.StringVar(&o.rsh, "rsh", "ssh -o BatchMode=yes", "log in with `CMD` [-l USER] HOST COMMAND")
	flags.StringVar(&o.Tests, "tests", "", "run the hardware tests in `FILE`, from go test -c ./hwtest")
	flags.StringVar(&o.TestPattern, "run", "", "run only the tests that match `REGEXP`")
	flags.Uint16Var(&o.Port, "port", 7400, "the port for the tests")
	flags.StringVar(&o.bench, "bench", "", "give `FLAGS` to xnic bench")
	return cmd
}

func (o *reportOptions) parse(args []string) (err error) {
	var addrErr, peerErr error
	o.Addr, addrErr = netip.ParseAddr(args[0])
	o.Peer, peerErr = netip.ParseAddr(args[1])
	if addrErr != nil || peerErr != nil || o.Addr == o.Peer {
		return errors.New("give the IP addresses of this host and of another, as in xnic report 10.0.0.1 10.0.0.2")
	}
	o.Login = cmp.Or(o.Login, "root@"+o.Peer.String())
	o.BenchFlags = strings.Fields(o.bench)
	o.RemoteShell, err = parseRemoteShell(o.rsh)
	switch {
	case err != nil:
		return err
	case len(o.RemoteShell) == 0:
		return errors.New("--rsh must name a command")
	case o.Tests != "":
		o.Tests, err = filepath.Abs(o.Tests)
	}
	return err
}

func (o *reportOptions) run(cmd *cobra.Command, args []string) error {
	if err := o.parse(args); err != nil {
		return err
	}
	o.Progress = cmd.ErrOrStderr()
	// A driver's fault may crash the host, and what was written until then is what tells of it.
	file, err := os.OpenFile(o.output, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_SYNC, 0o666)
	if err != nil {
		return err
	}
	failed, err := hwreport.Write(cmd.Context(), file, o.Config)
	err = errors.Join(err, file.Close())
	switch {
	case err != nil:
		return err
	case len(failed) > 0:
		return fmt.Errorf("wrote %s, in which these sections failed: %s", o.output, strings.Join(failed, "; "))
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), "Wrote", o.output)
	return err
}
