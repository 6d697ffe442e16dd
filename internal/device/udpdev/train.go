package udpdev

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
)

// The kernel's limits on what it segments (UDP_SEGMENT), and on what it merges (UDP_GRO).
const (
	maxTrainDatagrams = 64
	maxTrainBytes     = 65535 - 40 - 8 // less the headers of IPv6 and UDP
	maxMergedBytes    = 65535
)

// A train is a Path whose datagrams share a system call and a pass through the stack.
type train Path

// Train implements device.Path.
func (p *Path) Train() device.Path {
	if p.device.noTrains {
		return nil
	}
	return (*train)(p)
}

func (t *train) Frame() []byte           { return (*Path)(t).Frame() }
func (t *train) Suspect()                {}
func (t *train) Detour() device.Path     { return nil }
func (t *train) Train() device.Path      { return t }
func (t *train) Variant(int) device.Path { return nil }
func (t *train) Release()                {}

// Send adds to the last message if it can. Only a train's last datagram may be shorter.
func (t *train) Send(n int) {
	d := t.device
	if d.queued > d.sent && n > 0 {
		m := &d.out.messages[d.queued-1]
		if size := len(m.buffer); m.segment >= n && size == m.datagrams*m.segment && m.datagrams < maxTrainDatagrams &&
			size+n <= maxTrainBytes && m.peer == t.to && m.from == t.from && m.source == t.source {
			m.point(m.buffer[:size+n])
			m.datagrams++
			d.out.headers[d.queued-1].segmentBy(m)
			d.used += n
			return
		}
	}
	(*Path)(t).Send(n)
	d.out.messages[d.queued-1].segment = n
}

// uncouple sends a train's datagrams one by one, and offers no more trains. The kernel refuses
// to segment under IPsec and, before Linux 6.11, for an interface with no checksum offload.
func (d *Device) uncouple(m *message) {
	d.noTrains = true
	path := Path{to: m.peer, source: m.source, from: m.from}
	for payload := range slices.Chunk(m.buffer, m.segment) {
		d.sendOne(&path, payload)
	}
}

// Merge says whether the kernel may merge datagrams on their way to the socket, as it does at first.
func (d *Device) Merge(allowed bool) error {
	value := 0
	if allowed {
		value = 1
	}
	return unix.SetsockoptInt(d.fd, unix.SOL_UDP, unix.UDP_GRO, value)
}
