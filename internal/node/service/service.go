// Package service runs a node manager: as the host's service, or for one job.
package service

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"

	"github.com/xnic-net/xnic/internal/affinity"
	"github.com/xnic-net/xnic/internal/device/devices"
	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/node/manager"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/internal/tool/stat"
)

// Config describes a service.
type Config struct {
	// Interface is the name of an interface, a subnet, or an address of this host. If it
	// is empty, the first client's address counts.
	Interface string
	// DPDK, if its address is valid, is served in place of an interface.
	DPDK DPDK
	// Port is the UDP port that other hosts send to. The default is any.
	Port uint16
	// Socket is where clients of any user attach. The default is node.DefaultSocket.
	Socket string
	// Listener, if set, listens already and replaces Socket. Run closes it.
	Listener *os.File
	// CPUs, if any, are those that the manager's thread is bound to.
	CPUs []int
	// Getenv gives XNIC_DSCP, XNIC_ATTACH, XNIC_COPY, XNIC_BUSY_POLL and XNIC_NTUPLE. The default is os.Getenv.
	Getenv func(name string) string
	// Logger is told which device is in use, and why. The default discards.
	Logger *slog.Logger
	// Metrics, if set, is the TCP address at which Prometheus may scrape the counters.
	Metrics string
	// CaptureDir, if set, is the folder for a pcap file of the device's packets.
	CaptureDir string
	// Report is as in manager.Config. Its first call shows that clients are being served.
	Report func(*manager.Manager)
}

// Run serves clients in the calling thread's network namespace until ctx ends, which
// is no error.
func Run(ctx context.Context, config Config) (err error) {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Listener != nil {
		defer config.Listener.Close()
	}
	getenv := os.Getenv
	if config.Getenv != nil {
		getenv = config.Getenv
		config.CaptureDir = cmp.Or(config.CaptureDir, getenv("XNIC_CAPTURE_DIR"))
	}
	var tuning devices.Tuning
	if err := tuning.Complete(getenv); err != nil {
		return err
	}
	dscp, err := devices.ParseDSCP(getenv(devices.DSCPVariable))
	if err != nil {
		return err
	}
	addr := config.DPDK.Addr.Unmap()
	if !addr.IsValid() && config.Interface != "" {
		addr, err = findAddress(config.Interface)
		if err != nil {
			return err
		}
	}
	if len(config.CPUs) > 0 {
		undo, err := affinity.Dedicate(config.CPUs)
		if err != nil {
			return err
		}
		defer undo()
	}
	var metrics net.Listener
	if config.Metrics != "" {
		metrics, err = stat.ListenMetrics(config.Metrics)
		if err != nil {
			return err
		}
		defer metrics.Close()
		config.Logger.Info("metrics", "url", fmt.Sprintf("http://%v/metrics", metrics.Addr()))
	}
	spin, err := progress.ParseSpin(os.Getenv(progress.SpinVariable))
	if err != nil {
		return err
	}
	// The socket comes before the device, so that a second manager disturbs nothing.
	listener, release, err := config.listen()
	if err != nil {
		return err
	}
	defer release()

	publisher := stat.NewPublisher()
	m, err := manager.New(manager.Config{
		Listener:       listener,
		SharedListener: config.Listener != nil,
		Addr:           addr,
		Logger:         config.Logger,
		Spin:           spin,
		Open:           func(addr netip.Addr) (manager.Device, error) { return config.openDevice(addr, dscp, tuning) },
		Report: func(m *manager.Manager) {
			publisher.Report(m)
			if config.Report != nil {
				config.Report(m)
			}
		},
	})
	if err != nil {
		return err
	}
	stopPublishing := publisher.Start(m, metrics, func(err error) { config.Logger.Warn("the counters cannot be shown", "cause", err) })
	defer stopPublishing()
	return m.Run(ctx)
}

func (c *Config) listen() (listener int, release func(), err error) {
	if c.Listener == nil {
		return listen(cmp.Or(c.Socket, node.DefaultSocket))
	}
	listener, err = adopt(c.Listener)
	return listener, func() {}, err
}
