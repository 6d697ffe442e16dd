// Package portdev is the device on a bare Ethernet port, which has no kernel behind it.
// So it finds its neighbours itself, answers them and their pings, and tells a sender that
// a port is closed.
package portdev

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/device/sleeper"
)

// A Port moves frames in memory of its own. One goroutine at a time uses it.
type Port interface {
	// Receive returns some frames, which are on loan until the next Receive.
	Receive() [][]byte
	// Keep extends the loan of the ith of those until Release, beyond Close too.
	Keep(i int) (token uintptr)
	Release(token uintptr)

	// FrameAt lends room for the ith next frame, or returns nil if there is none before a Flush.
	FrameAt(i int) []byte
	// Send queues n bytes of the next frame. With offload, the port completes its UDP checksum.
	Send(n int, offload bool)
	// Flush transmits what it can, and reports whether anything is left.
	Flush() (again bool)

	// Drops returns how many frames the port has lost in each direction.
	Drops() (sent, received uint64)
	// Check returns an error once the port has failed for good.
	Check() error
	Close() error
}

// Config describes a device and its port.
type Config struct {
	Addr netip.AddrPort // port 0 picks one
	// Gateway is the router, with the length of the link's prefix. If it is not valid,
	// every peer is on the link.
	Gateway netip.Prefix
	// DSCP is that of the datagrams. ICMP messages have none.
	DSCP packet.DSCP

	Name    string
	MAC     packet.MAC
	MTU     int
	Backlog int  // how many frames can wait for Receive
	Offload bool // it can complete UDP checksums
	// SharedWith is the index of the kernel's interface that gets all frames but those for Addr, or 0.
	SharedWith int
}

// Check reports what is wrong with the addresses.
func (c *Config) Check() error {
	switch ip, router := c.Addr.Addr(), c.Gateway.Addr(); {
	case !ip.IsGlobalUnicast() && !ip.IsLinkLocalUnicast() || ip.Zone() != "":
		return fmt.Errorf("a port outside the kernel has no address to fall back on, and cannot have %v: "+
			"give it one, such as 10.0.0.1:7400", ip)
	case c.Gateway.IsValid() && (router == ip || !c.Gateway.Contains(ip)):
		return fmt.Errorf("the gateway %v is not another address in the subnet of %v: "+
			"give the router's, with the length of the link's prefix", c.Gateway, ip)
	}
	return nil
}

const (
	// Ports are picked from the kernel's usual range.
	firstFreePort, freePorts = 32768, 28232

	// A port gives no interrupt, so Sleep returns in time to poll it: after a sixteenth of the
	// time since the last frame, which is thus all that it adds to a wait.
	minPollGap, maxPollGap = 20 * time.Microsecond, time.Millisecond
)

// A nic is a port with its addresses and counters.
type nic struct {
	port    Port
	self    packet.Host
	stats   device.Stats
	scratch [128]byte // for ARP and neighbour discovery
}

// A Device is a device.Device on a Port.
type Device struct {
	*sleeper.Sleeper
	nic
	config  Config
	info    device.Info
	err     error
	closed  bool
	pollGap atomic.Int64

	now, busyAt time.Duration
	sentBefore  uint64 // by busyAt
	inbox
	neighbours neighbourTable
	mirror     *mirror // nil unless the kernel shares the port
	holds      pool.Pool[hold]
}

var _ device.Device = (*Device)(nil)

// Open makes a device of a port, which it owns from then on, even if it fails.
func Open(port Port, config Config) (*Device, error) {
	if err := config.Check(); err != nil {
		return nil, errors.Join(err, port.Close())
	}
	s, err := sleeper.New()
	if err != nil {
		return nil, errors.Join(err, port.Close())
	}
	ip := config.Addr.Addr()
	if config.Addr.Port() == 0 {
		config.Addr = netip.AddrPortFrom(ip, uint16(firstFreePort+rand.N(freePorts)))
	}
	d := &Device{Sleeper: s, nic: nic{port: port, self: packet.Host{MAC: config.MAC, Addr: ip}}, config: config}
	d.info = device.Info{
		Addr: config.Addr, Interface: config.Name, Backlog: config.Backlog,
		MaxPayload: config.MTU - packet.Overhead(ip),
	}
	d.neighbours = neighbourTable{nic: &d.nic, known: map[netip.Addr]*neighbour{}}
	if config.SharedWith != 0 {
		d.mirror, err = openMirror(config.SharedWith, ip)
		if err != nil {
			return nil, errors.Join(err, s.Close(), port.Close())
		}
	}
	d.pollGap.Store(int64(minPollGap))
	d.sendNow(packet.AppendAnnouncement(d.scratch[:0], d.self))
	return d, nil
}

// sendNow sends a copy of a whole frame, if there is room.
func (n *nic) sendNow(frame []byte) (sent bool) {
	room := n.port.FrameAt(0)
	sent = len(room) >= len(frame)
	if sent {
		n.port.Send(copy(room, frame), false)
	}
	n.port.Flush()
	return sent
}

// Flush implements device.Device.
func (d *Device) Flush() (again bool) { return d.port.Flush() }

// Spin implements device.Device. Only Receive can tell what the port holds.
func (d *Device) Spin() {}

// Sleep implements device.Device.
func (d *Device) Sleep(timeout time.Duration) {
	d.Sleeper.Sleep(min(timeout, time.Duration(d.pollGap.Load())))
}

// Info implements device.Device.
func (d *Device) Info() device.Info { return d.info }

// Err implements device.Device.
func (d *Device) Err() error { return d.err }

// Stats implements device.Device.
func (d *Device) Stats() device.Stats {
	stats := d.stats
	if !d.closed {
		sent, received := d.port.Drops()
		stats.SendDropped += sent
		stats.ReceiveDropped += received
	}
	return stats
}

// Close implements device.Device.
func (d *Device) Close() error {
	if d.closed {
		return nil
	}
	d.takeBack()
	d.stats = d.Stats()
	d.closed = true
	d.err = net.ErrClosed
	return errors.Join(d.port.Close(), d.mirror.close(), d.Sleeper.Close())
}
