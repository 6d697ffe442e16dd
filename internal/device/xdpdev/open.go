package xdpdev

import (
	"errors"
	"fmt"
	"net/netip"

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
	Addr      netip.AddrPort // an address of an Ethernet interface, or a wildcard; port 0 picks one
	DSCP      packet.DSCP
	Attach    Attach
	Queues    int  // the most to take on an interface; default 1
	ForceCopy bool // do not try zero-copy mode
	BusyPoll  bool // prefer busy polling to the driver's interrupts
	Ntuple    bool // have the NIC steer Addr to our queue

	// OnInterface, unless it is nil, is told when one of Info.Interfaces changes. It is
	// called during Receive and Close, so it must neither block nor call the device.
	OnInterface func(device.Interface)
}

// Open opens a device in the calling thread's network namespace, after which any
// goroutine may use it. An address that AF_XDP cannot serve gives an error that
// matches errors.ErrUnsupported, an interface with somebody else's program
// bpf.ErrOccupied, one whose queues are all taken ErrNoQueue, and one whose other
// traffic would suffer ErrDeclined. Where attaching resets the link, Open waits for the carrier.
//
// On a wildcard address Open touches no interface. The device attaches later, to those that its
// paths use, and Info tells of what would have been errors here.
func Open(cfg Config) (*Device, error) {
	cfg.Addr = netip.AddrPortFrom(cfg.Addr.Addr().Unmap(), cfg.Addr.Port())
	cfg.Queues = min(max(cfg.Queues, 1), maxQueues)
	d := new(Device)
	d.control = control{config: cfg, wildcard: cfg.Addr.Addr().IsUnspecified(), kernel: &d.kernel}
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

// open starts the worker and, unless the address is a wildcard, attaches. close is due even if it fails.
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
	c.hops = hopCache{hops: map[hopKey]*hop{}, worker: &c.worker, routes: c.routes, carrierOf: c.carrierOf, noteUse: c.learn}
	if c.wildcard {
		err = c.openWildcard()
	} else {
		err = c.openOnPort()
	}
	if err == nil {
		c.worker.start(c.kernel.socket.Rewatch) // It may have put another socket in a slot.
	}
	return err
}

// openWildcard cannot know which NICs peers will use, and they learn these figures only once.
func (c *control) openWildcard() error {
	if err := checkCapabilities(); err != nil {
		return err
	}
	if err := c.openSocket(0); err != nil {
		return err
	}
	c.info.Queues = c.routes.MostQueues()
	return nil
}

func (c *control) openOnPort() error {
	h := host{addrs: []netip.Addr{c.config.Addr.Addr()}}
	if err := h.follow(c.routes); err != nil {
		return err
	}
	if err := c.openSocket(h.port.VLAN); err != nil {
		return err
	}
	c.readLocal()()
	n := c.addNIC()
	n.host = h
	b, err := n.attachment.attach(h.port, h.addrs, true)
	if err != nil {
		return fmt.Errorf("%s: %w", h.port.Name, err)
	}
	n.bind(b)
	if n.zeroCopy { // beyond this, frames go through the kernel and lose their order
		c.info.Backlog = min(c.info.Backlog, xdp.ZeroCopyBacklog-2*receiveBatch-device.MaxHolds)
	}
	return nil
}

func (c *control) openSocket(vlan uint16) error {
	socket, err := udpdev.Open(c.config.Addr, c.config.DSCP)
	if err != nil {
		return err
	}
	c.kernel.socket = socket
	c.gro = groSwitch{socket: socket, vetoes: map[*attachment]bool{}}
	c.info = socket.Info()
	c.info.MaxPayload = min(c.info.MaxPayload, maxFrame-packet.HeaderLen(c.config.Addr.Addr(), vlan))
	c.info.Backlog = min(c.info.Backlog, xdp.Backlog-receiveBatch-device.MaxHolds) // a flow may take the ring or the socket
	c.config.Addr = c.info.Addr
	return nil
}

// close releases all but the kernel socket.
func (c *control) close() (err error) {
	c.worker.stop()
	for _, n := range c.nics {
		err = errors.Join(err, n.close())
	}
	if c.watch != nil {
		c.watch.Close()
		c.watch = nil
	}
	if c.routes != nil {
		c.routes.Close()
	}
	return err
}
