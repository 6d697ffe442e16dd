package xnic

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/address"
	"github.com/xnic-net/xnic/internal/device/devices"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/host"
	"github.com/xnic-net/xnic/internal/observe"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/internal/reuseport"
	"github.com/xnic-net/xnic/internal/secret"
	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

// An Endpoint sends and receives messages on one address. It is safe for
// concurrent use, and must be closed.
type Endpoint struct {
	// The driver's lock guards the stack, the device, and the fields that change.
	driver   progress.Driver
	messages *msg.Engine // the stack's
	stack    *proto.Stack
	host     *host.Resources
	info     Info
	member   *reuseport.Member // nil without ReusePort
	observed observe.Endpoint
	provider bool // the libfabric provider has opened it

	settingKeys sync.Mutex // comes before the driver's lock

	closing     bool
	closeOnce   sync.Once
	deviceStats device.Stats // the last that were read, for Stats after Close
	passedOver  Request      // the finished request that WaitAny is to return next
}

// Open opens an endpoint. From then on it accepts peers that hold its key.
func Open(config Config) (*Endpoint, error) {
	e, err := open(&config)
	if err != nil {
		return nil, secret.Hide(err)
	}
	e.serveStats(config.Logger)
	return e, nil
}

func open(config *Config) (*Endpoint, error) {
	if err := errors.Join(config.complete(), config.completeKey(), config.loadProfile()); err != nil {
		return nil, err
	}
	addrs, err := config.localAddrs()
	if err != nil {
		return nil, err
	}
	if config.ReusePort {
		return openShared(config, addrs)
	}
	rank := host.NoRank
	if config.provider != nil {
		rank = config.provider.Rank
	}
	resources, err := openHost(config, addrs, rank)
	if err != nil {
		return nil, fmt.Errorf("xnic: %w", err)
	}
	return newEndpoint(config, resources)
}

// openHost opens the device on the first of addrs that this host has.
func openHost(c *Config, addrs []netip.AddrPort, rank int) (*host.Resources, error) {
	gateway, err := netip.ParsePrefix(c.Gateway)
	if c.Device == DeviceDPDK && c.Gateway != "" && err != nil {
		return nil, fmt.Errorf("%.0wGateway (or %s) is %q and must be a router's address and the length of the link's prefix, "+
			"as in 10.0.0.254/24", ErrInvalid, gatewayVariable, c.Gateway)
	}
	if c.Device == DeviceDPDK && addrs[0].Addr().IsUnspecified() {
		ip, err := address.OfDPDKPort()
		if err != nil {
			return nil, err
		}
		addrs = []netip.AddrPort{netip.AddrPortFrom(ip, addrs[0].Port())}
	}
	resources, err := host.Open(host.Config{
		Device: devices.Config{
			Kind:        devices.Kind(c.Device),
			DSCP:        packet.DSCP(c.DSCP),
			Tuning:      c.tuning,
			Queues:      c.Queues,
			OnInterface: c.logInterface,
			LocalRanks:  c.LocalRanks,
			DPDKArgs:    c.DPDKArgs,
			Gateway:     gateway,
			CaptureDir:  c.CaptureDir,
		},
		NodeSocket:     c.NodeSocket,
		NoSharedMemory: c.noSharedMemory,
		Rank:           rank,
		Key:            c.keys[0],
		Trusted:        c.Protection == Trusted,
		PeerTimeout:    c.PeerTimeout,
		DialTimeout:    c.dialTimeout,
	}, addrs)
	if errors.Is(err, devices.ErrCapture) {
		return nil, fmt.Errorf("CaptureDir (or %s): %w", captureVariable, err)
	}
	return resources, err
}

// logInterface is called with the driver's lock held, which a slow logger must not keep.
func (c *Config) logInterface(i device.Interface) {
	if c.Logger != nil {
		go c.Logger.Info("xnic: " + i.String())
	}
}

// newEndpoint starts an endpoint. It takes over the resources, and closes them if it fails.
func newEndpoint(config *Config, resources *host.Resources) (*Endpoint, error) {
	dev := resources.Device
	events := &eventQueue{onPeer: config.OnPeer, logger: config.Logger}
	stack, err := proto.New(dev.Info().Addr, dev, linkConfig(config, dev.Info()), config.limits(), events.add)
	if err == nil {
		stack.Keep = dev.Keep
		err = resources.Attach(stack)
	}
	if err == nil && len(config.keys) > 1 {
		err = setFirstKeys(resources, stack, config.keys)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("xnic: %w", err), resources.Close())
	}

	e := &Endpoint{messages: stack.Messages, stack: stack, host: resources, info: newInfo(config, resources, stack)}
	e.provider = config.provider != nil
	loop := progress.Config{Device: dev, Hub: resources.Hub, Epoch: time.Now(), Spin: config.Spin}
	if err := e.driver.Start(stack, loop, config.EngineCPUs); err != nil {
		return nil, errors.Join(err, resources.Close())
	}
	if config.Logger != nil {
		config.Logger.Info("xnic: opened " + e.info.String())
	}
	return e, nil
}

// setFirstKeys gives all its keys to an endpoint that has not started, so that it refuses none of them.
func setFirstKeys(resources *host.Resources, stack *proto.Stack, keys []link.Key) error {
	change, err := resources.PrepareKeys(keys)
	if err != nil {
		return err
	}
	defer change.Close()
	return change.Apply(stack)
}

func linkConfig(config *Config, dev device.Info) link.Config {
	hostName, _ := os.Hostname() // It only tells apart endpoints on wildcard addresses, so an empty one will do.
	return link.Config{
		Key:         config.keys[0],
		Trusted:     config.Protection == Trusted,
		Name:        hostName + " " + dev.Addr.String(),
		MaxPayload:  dev.MaxPayload,
		Backlog:     dev.Backlog,
		Queues:      dev.Queues,
		MaxPeers:    config.MaxPeers,
		PeerTimeout: config.PeerTimeout,
		DialTimeout: config.dialTimeout,
		Random:      fillRandom,
	}
}

// Close fails the pending operations with ErrClosed, and drops the messages that have not been
// received. It then delivers every send that had completed, says goodbye to the peers and
// releases the device. Further calls return nil.
//
// Close does not normally wait for a peer's program. If a peer has no room for the last messages,
// Close waits as long as that program keeps receiving from any sender. It gives up after 30 s
// without such progress, or after PeerTimeout if that is set, or when Evict is called for the peer.
//
// Close returns an error if a completed send may not have been delivered and no Flush has reported that.
func (e *Endpoint) Close() (err error) {
	e.closeOnce.Do(func() {
		err = e.close()
		e.closeStats() // This comes last, so that xnic stat shows what Close is waiting for.
	})
	return err
}

func (e *Endpoint) close() error {
	e.member.Close()
	e.driver.Lock()
	defer e.driver.Unlock()
	e.closing = true
	e.driver.Shutdown()
	e.deviceStats = e.host.Device.Stats()
	return errors.Join(e.messages.Undelivered(), e.host.Close())
}

// Flush waits until every send and remote access that has been started for peer has reached
// the peer's endpoint. With AnyPeer it does so for all peers. A message above Info.EagerLimit,
// or one for which the peer has no room, gets there only once the peer receives it.
//
// Flush returns an error if a send that had completed may not have been delivered. If the peer
// has gone, every Flush returns it. Otherwise only the next does, and any that overlap that one.
func (e *Endpoint) Flush(ctx context.Context, peer int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e.driver.Lock()
	defer e.driver.Unlock()
	if peer != AnyPeer {
		return e.complete(ctx, e.messages.Flush(peer), nil)
	}
	var errs []error
	for _, op := range e.messages.FlushAll() {
		err := e.complete(ctx, op, nil)
		if err != nil && (len(errs) == 0 || !errors.Is(errs[len(errs)-1], err)) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
