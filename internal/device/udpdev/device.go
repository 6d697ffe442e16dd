// Package udpdev is the device on a kernel UDP socket. It needs no privileges.
//
// The socket is not given to Go's poller: a waiter on its queue costs every
// arriving packet a callback, so there is one only while somebody sleeps.
package udpdev

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/device/sleeper"
	"github.com/xnic-net/xnic/internal/namespace"
)

const (
	receiveBatch = 16
	// groBatch is how many buffers Receive fills while GRO is merging datagrams, so that
	// they are still in the cache when they are decrypted.
	groBatch = 2
)

// A Device is a device.Device on a non-blocking UDP socket.
type Device struct {
	*sleeper.Sleeper
	fd    int // -1 once closed
	info  device.Info
	stats device.Stats
	dscp  packet.DSCP
	net   *namespace.Net

	out          batch
	sent, queued int    // out[sent:queued] waits for Flush
	arena        []byte // holds their payloads
	used         int
	single       batch         // for SendTo
	ports        map[int]*port // by PathOptions.SourcePort
	noGSO        bool          // the kernel has refused to segment a batch

	in       batch
	merging  bool // the last Receive got datagrams that GRO had merged
	received []device.Datagram
	icmp     icmpQueue
	holds    pool.Pool[hold]
	lastHold *hold // serves the other datagrams in the same buffer too
}

var _ device.Device = (*Device)(nil)

// Open binds a socket in the calling thread's network namespace, after which any
// goroutine may use the device. Port 0 picks a port, and [::] serves IPv4 too.
func Open(addr netip.AddrPort, dscp packet.DSCP) (*Device, error) {
	addr = netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
	fd, info, err := openSocket(addr, dscp)
	if err != nil {
		return nil, fmt.Errorf("open UDP %v: %w", addr, explain(err))
	}
	home, err := namespace.Current()
	if err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("open UDP %v: %w", addr, explain(err))
	}
	s, err := sleeper.New()
	if err != nil {
		unix.Close(fd)
		home.Close()
		return nil, fmt.Errorf("open UDP %v: %w", addr, explain(err))
	}
	s.WatchSocket(fd)
	return &Device{
		fd:       fd,
		info:     info,
		dscp:     dscp,
		Sleeper:  s,
		net:      home,
		out:      newBatch(device.MaxBatch, 0),
		arena:    make([]byte, device.MaxBatch*info.MaxPayload),
		single:   newBatch(1, 0),
		ports:    map[int]*port{},
		icmp:     icmpQueue{scratch: newBatch(1, quoteBytes)},
		in:       newBatch(receiveBatch, maxGROBytes),
		received: make([]device.Datagram, 0, groBatch*maxSegments),
	}, nil
}

// Net returns the namespace of the socket, until Close.
func (d *Device) Net() *namespace.Net { return d.net }

// Spin implements device.Device. Only Receive can tell what the socket holds.
func (d *Device) Spin() {}

// Info implements device.Device.
func (d *Device) Info() device.Info { return d.info }

// Stats implements device.Device.
func (d *Device) Stats() device.Stats {
	stats := d.stats
	stats.ReceiveDropped += kernelDrops(d.fd)
	return stats
}

// Err implements device.Device. A UDP socket outlives links, routes and addresses,
// so only Close ends it.
func (d *Device) Err() error {
	if d.fd < 0 {
		return net.ErrClosed
	}
	return nil
}

// Close implements device.Device.
func (d *Device) Close() error {
	if d.fd < 0 {
		return nil
	}
	d.stats = d.Stats()
	for _, p := range d.ports {
		p.close()
	}
	err := errors.Join(d.Sleeper.Close(), d.net.Close(), unix.Close(d.fd))
	d.fd = -1
	return err
}
