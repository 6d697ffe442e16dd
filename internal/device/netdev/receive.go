package netdev

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/xnic-net/xnic/device"
)

const (
	receiveBatch = 64
	// readAhead is how many datagrams can wait between the socket and Receive.
	readAhead = 4 * receiveBatch
	// After errorRun failed reads in a row, the reader pauses before each further one.
	errorRun   = 64
	errorPause = time.Millisecond
)

// A buffer holds one datagram. It is a device.Hold.
type buffer struct {
	owner    *receiver
	bytes    []byte
	datagram device.Datagram
	holders  int // the batch that lent it counts as one
}

// A receiver turns blocking reads into a Receive that never blocks. Its goroutine fills
// buffers from free and passes them on through arrived. Release returns them to free.
type receiver struct {
	maxPayload    int
	free, arrived chan *buffer
	wake          chan struct{}
	timer         *time.Timer

	lent               []*buffer
	batch              []device.Datagram // of those buffers
	inUse              int               // buffers that are lent or held
	received, oversize uint64
}

// A socket is the part of a net.UDPConn that a receiver calls.
type socket interface {
	ReadMsgUDPAddrPort(b, control []byte) (n, controlLen, flags int, from netip.AddrPort, err error)
}

func startReceiver(conn socket, maxPayload int) *receiver {
	r := &receiver{
		maxPayload: maxPayload,
		free:       make(chan *buffer, readAhead+receiveBatch+device.MaxHolds),
		arrived:    make(chan *buffer, readAhead),
		wake:       make(chan struct{}, 1),
		timer:      time.NewTimer(0),
	}
	go r.read(conn)
	return r
}

// read runs until the socket is closed. Any other error concerns one datagram: Windows fails
// a read with WSAECONNRESET or WSAENETRESET when an ICMP error has come for an earlier send,
// and with WSAEMSGSIZE for a datagram that is too long.
func (r *receiver) read(conn socket) {
	defer close(r.arrived)
	control := make([]byte, 128)
	known := controlCache{}
	b := r.take()
	for failures := 0; ; {
		n, controlLen, _, from, err := conn.ReadMsgUDPAddrPort(b.bytes, control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			failures++
			if failures > errorRun {
				time.Sleep(errorPause)
			}
			continue
		}
		failures = 0
		peer := netip.AddrPortFrom(from.Addr().Unmap(), from.Port())
		info := known.parse(control[:controlLen])
		b.datagram = device.Datagram{Payload: b.bytes[:n], Peer: peer, Local: info.local, ECN: info.ecn}
		r.arrived <- b
		r.Wake()
		b = r.take()
	}
}

func (r *receiver) take() *buffer {
	select {
	case b := <-r.free:
		return b
	default:
		return &buffer{owner: r, bytes: make([]byte, r.maxPayload+1)} // a datagram that fills it is too long
	}
}

// Receive implements device.Device.
func (r *receiver) Receive(time.Duration) []device.Datagram {
	for _, b := range r.lent {
		b.Release()
	}
	r.lent = r.lent[:0]
	r.batch = r.batch[:0]
	for range min(len(r.arrived), receiveBatch) {
		b := <-r.arrived
		b.holders = 1
		r.inUse++
		if len(b.datagram.Payload) > r.maxPayload {
			r.oversize++
			b.Release()
			continue
		}
		r.received++
		r.lent = append(r.lent, b)
		r.batch = append(r.batch, b.datagram)
	}
	return r.batch
}

// Keep implements device.Device. It counts the whole batch as held.
func (r *receiver) Keep(datagram *device.Datagram) device.Hold {
	for i, b := range r.lent {
		if datagram == &r.batch[i] && r.inUse <= device.MaxHolds {
			b.holders++
			return b
		}
	}
	return nil
}

// Release implements device.Hold.
func (b *buffer) Release() {
	b.holders--
	if b.holders > 0 {
		return
	}
	b.owner.inUse--
	select {
	case b.owner.free <- b:
	default:
	}
}

// Sleep implements device.Device.
func (r *receiver) Sleep(timeout time.Duration) {
	if len(r.arrived) > 0 {
		return
	}
	r.timer.Reset(timeout)
	defer r.timer.Stop()
	select {
	case <-r.wake:
	case <-r.timer.C:
	}
}

// Wake implements device.Device.
func (r *receiver) Wake() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// A controlInfo is what a datagram's control messages say of it.
type controlInfo struct {
	local netip.Addr // where it was sent to, on a wildcard socket
	ecn   device.ECN
}

// A controlCache remembers the control messages that it has parsed, because parsing allocates.
// There is one for each address and interface of the host, and each traffic class.
type controlCache map[string]controlInfo

func (c controlCache) parse(control []byte) controlInfo {
	const limit = 1024
	if info, known := c[string(control)]; known {
		return info
	}
	if len(c) == limit {
		clear(c)
	}
	// Each parser skips the other family's messages.
	var v4 ipv4.ControlMessage
	var v6 ipv6.ControlMessage
	_ = v4.Parse(control)
	_ = v6.Parse(control)
	addr, _ := netip.AddrFromSlice(append(v4.Dst, v6.Dst...))
	info := controlInfo{local: addr.Unmap(), ecn: parseECN(control)}
	c[string(control)] = info
	return info
}

// StayAwake implements device.Device. A sleep leaves nothing armed.
func (r *receiver) StayAwake() {}

// WakeAfter implements device.Device, which lets a sleep end early.
func (r *receiver) WakeAfter(time.Duration) { r.Wake() }
