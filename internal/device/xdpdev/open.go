package xdpdev

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/xdp"
)

const (
	// maxFrame fits the first buffer of a driver on a jumbo network, 3 KiB on Intel's.
	// The steering program leaves a frame of several buffers to the kernel.
	maxFrame = 14 + 3000
	// maxQueues is more than one goroutine can poll to any profit.
	maxQueues = 64
)

// Config describes a device.
type Config struct {
	Addr      netip.AddrPort // an address of an Ethernet interface; port 0 picks one
	DSCP      packet.DSCP
	Attach    Attach
	Queues    int  // the most to take; default 1
	ForceCopy bool // do not try zero-copy mode
	BusyPoll  bool // prefer busy polling to the driver's interrupts
	Ntuple    bool // have the NIC steer Addr to our queue
}

// Open opens a device in the calling thread's network namespace, after which any
// goroutine may use it. An address that AF_XDP cannot serve gives an error that
// matches errors.ErrUnsupported, an interface with somebody else's program
// bpf.ErrOccupied, one whose queues are all taken ErrNoQueue, and one whose other
// traffic would suffer ErrDeclined. Where attaching resets the link, Open waits for the carrier.
func Open(cfg Config) (*Device, error) {
	cfg.Addr = netip.AddrPortFrom(cfg.Addr.Addr().Unmap(), cfg.Addr.Port())
	cfg.Queues = min(max(cfg.Queues, 1), maxQueues)
	d := new(Device)
	d.control = control{config: cfg, host: host{addr: cfg.Addr.Addr()}, rings: &d.rings, kernel: &d.kernel}
	err := d.control.open()
	if err == nil {
		return d, nil
	}
	err = errors.Join(fmt.Errorf("open AF_XDP on %v: %w", cfg.Addr, err), d.control.close())
	if d.kernel.socket != nil {
		err = errors.Join(err, d.kernel.socket.Close())
	}
	return nil, err
}

// open attaches the device and starts the worker. close is due even if it fails.
func (c *control) open() (err error) {
	if err := c.config.Attach.check(); err != nil {
		return err
	}
	c.watch, err = route.NewWatch() // first, so that no change is missed
	if err != nil {
		return err
	}
	c.routes, err = route.Open()
	if err != nil {
		return err
	}
	if err := c.host.reread(c.routes); err != nil {
		return err
	}
	socket, err := udpdev.Open(c.config.Addr, c.config.DSCP)
	if err != nil {
		return err
	}
	c.kernel.socket = socket
	c.info = socket.Info()
	c.info.MaxPayload = min(c.info.MaxPayload, maxFrame-packet.HeaderLen(c.host.addr, c.host.port.VLAN))
	c.info.Backlog = min(c.info.Backlog, xdp.Backlog-receiveBatch-device.MaxHolds) // a flow may take the ring or the socket
	c.config.Addr = c.info.Addr
	c.hops = hopCache{hops: map[netip.Addr]*hop{}, host: &c.host, routes: c.routes, worker: &c.worker}

	c.attachment = attachment{config: c.config, maxPayload: c.info.MaxPayload, net: socket.Net(), routes: c.routes}
	for range c.config.Queues {
		s, err := newSlot()
		if err != nil {
			return err
		}
		c.attachment.slots = append(c.attachment.slots, s)
		socket.WatchSocket(int(s))
	}
	b, err := c.attach(c.host.port, true)
	if err != nil {
		return fmt.Errorf("%s: %w", c.host.port.Name, err)
	}
	c.bind(b)
	if c.info.ZeroCopy { // beyond this, frames go through the kernel and lose their order
		c.info.Backlog = min(c.info.Backlog, xdp.ZeroCopyBacklog-2*receiveBatch-device.MaxHolds)
	}
	c.worker.start(socket.Rewatch) // It may have put another socket in a slot.
	return nil
}

// close releases all but the kernel socket.
func (c *control) close() (err error) {
	c.worker.stop()
	c.rings.transmitOn(nil)
	c.kernel.setDoorbell(nil)
	err = c.attachment.detach()
	for _, q := range c.rings.active() {
		c.rings.retire(q, c.now)
	}
	for _, q := range slices.Clone(c.rings.queues) {
		c.rings.remove(q)
		unmap, closeErr := q.close(q.held > 0)
		q.closed(unmap)
		err = errors.Join(err, closeErr)
	}
	for _, s := range c.attachment.slots {
		err = errors.Join(err, s.close())
	}
	c.host.hasPort = false
	if c.watch != nil {
		c.watch.Close()
		c.watch = nil
	}
	if c.routes != nil {
		c.routes.Close()
	}
	return err
}
