package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/stat"
)

type statOptions struct {
	observer stat.Observer
	watch    bool
	interval time.Duration
	asJSON   bool
	metrics  string
}

func statCommand() *cobra.Command {
	var o statOptions
	cmd := &cobra.Command{
		Use:   "stat [[ADDRESS]:PORT]...",
		Short: "Show the endpoints and node managers of this host, and what each waits for",
		Long: `Stat shows each endpoint's device, its counters and its unfinished operations. The
programs need not help, and may be computing or stuck. Root sees all of them, in every
network namespace. Any other user sees that user's own. With addresses, only those
that listen there are asked. :PORT stands for that port on any address.`,
		Example: `  xnic stat
  sudo xnic stat --watch
  sudo xnic stat --metrics 127.0.0.1:9740`,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.BoolVarP(&o.watch, "watch", "w", false, "look again and again, and show rates")
	flags.DurationVar(&o.interval, "interval", time.Second, "the `TIME` between looks; implies --watch")
	flags.DurationVar(&o.observer.Timeout, "timeout", 2*time.Second, "the `TIME` to wait for answers")
	flags.BoolVar(&o.asJSON, "json", false, "print JSON, one line for each look")
	flags.StringVar(&o.metrics, "metrics", "", "print nothing, and serve Prometheus at http://`ADDR`/metrics")
	for _, other := range []string{"watch", "interval", "json"} {
		cmd.MarkFlagsMutuallyExclusive("metrics", other)
	}
	return cmd
}

func (o *statOptions) run(cmd *cobra.Command, addrs []string) error {
	for _, text := range addrs {
		addr, err := parseStatAddr(text)
		if err != nil {
			return fmt.Errorf("%q is not an address and port, such as 10.0.0.1:7400 or :7400", text)
		}
		o.observer.Addrs = append(o.observer.Addrs, addr)
	}
	if o.interval <= 0 || o.observer.Timeout <= 0 {
		return errors.New("--interval and --timeout must be above zero")
	}
	if o.metrics != "" {
		return o.serve(cmd)
	}
	o.watch = o.watch || cmd.Flags().Changed("interval")
	var earlier stat.Snapshot
	for tick := time.Tick(o.interval); ; {
		snapshot := o.observer.Snapshot()
		if err := o.print(cmd.OutOrStdout(), &snapshot, earlier); err != nil || !o.watch {
			return err
		}
		select {
		case <-tick:
			earlier = snapshot
		case <-cmd.Context().Done():
			return nil
		}
	}
}

// parseStatAddr gives no IP address for ":7400".
func parseStatAddr(text string) (netip.AddrPort, error) {
	digits, onlyPort := strings.CutPrefix(text, ":")
	if !onlyPort {
		return netip.ParseAddrPort(text)
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	return netip.AddrPortFrom(netip.Addr{}, uint16(port)), err
}

func (o *statOptions) print(out io.Writer, snapshot *stat.Snapshot, earlier stat.Snapshot) error {
	if o.asJSON {
		return json.NewEncoder(out).Encode(snapshot)
	}
	text := snapshot.Text(earlier)
	if o.watch {
		text = "--- " + snapshot.Time.Format(time.TimeOnly) + "\n" + text
	}
	_, err := io.WriteString(out, text)
	return err
}

func (o *statOptions) serve(cmd *cobra.Command) error {
	listener, err := stat.ListenMetrics(o.metrics)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "serving http://%v/metrics\n", listener.Addr())
	return stat.ServeMetrics(cmd.Context(), listener, func() []stat.Entry { return o.observer.Snapshot().Entries })
}
