package service

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/xnic-net/xnic/internal/device/capture"
	"github.com/xnic-net/xnic/internal/node/manager"
	"github.com/xnic-net/xnic/internal/tool/stat"
)

// runObserved makes and runs a manager that xnic stat can see, with the metrics and the
// capture that c asks for. metrics may be nil.
func (c *Config) runObserved(ctx context.Context, metrics net.Listener, config manager.Config) error {
	publisher, report := stat.NewPublisher(), config.Report
	config.Report = func(m *manager.Manager) {
		if publisher.Report(m); report != nil {
			report(m)
		}
	}
	if c.CaptureDir == "" && c.Getenv != nil {
		c.CaptureDir = c.Getenv("XNIC_CAPTURE_DIR")
	}
	if c.CaptureDir != "" {
		config.Open = c.recording(config.Open)
	}
	m, err := manager.New(config)
	if err != nil {
		return err
	}
	defer publisher.Start(m, metrics, func(err error) { c.Logger.Warn("the counters cannot be shown", "cause", err) })()
	return m.Run(ctx)
}

func (c *Config) recording(open func(netip.Addr) (manager.Device, error)) func(netip.Addr) (manager.Device, error) {
	return func(addr netip.Addr) (manager.Device, error) {
		dev, err := open(addr)
		if err != nil {
			return dev, err
		}
		recorder, err := capture.Wrap(dev.Device, c.CaptureDir, "node")
		if err != nil {
			return manager.Device{}, errors.Join(err, dev.Close())
		}
		c.Logger.Info("capturing", "file", recorder.File())
		dev.Device = recorder
		return dev, nil
	}
}
