package udpdev

import (
	"slices"

	"golang.org/x/sys/unix"
)

// The kernel's limits on what it segments (UDP_SEGMENT), and on what it merges (UDP_GRO).
const (
	maxSegments = 64
	maxGSOBytes = 65535 - 40 - 8 // less the headers of IPv6 and UDP
	maxGROBytes = 65535
)

// gsoThreshold is low, since each datagram would otherwise pass the whole network stack.
const gsoThreshold = 3

// GSOThreshold implements device.Sender.
func (d *Device) GSOThreshold() int {
	if d.noGSO {
		return 0
	}
	return gsoThreshold
}

// extendBatch adds the n bytes that follow the last queued message to it, if that is a GSO
// batch of this path which can take them. Only a batch's last datagram may be shorter.
func (p *Path) extendBatch(n int) bool {
	d := p.device
	if d.queued == d.sent || n == 0 || d.noGSO {
		return false
	}
	m := &d.out.messages[d.queued-1]
	size := len(m.buffer)
	samePath := m.peer == p.to && m.from == p.from && m.source == p.source && m.ecn == p.ecn
	sameSize := n <= m.segment && size == m.datagrams*m.segment
	hasRoom := m.datagrams < maxSegments && size+n <= maxGSOBytes
	if !samePath || !sameSize || !hasRoom {
		return false
	}
	m.point(m.buffer[:size+n])
	m.datagrams++
	d.out.headers[d.queued-1].segmentBy(m)
	return true
}

// sendSegments sends a GSO batch's datagrams one by one, and turns GSO off. The kernel refuses
// to segment under IPsec and, before Linux 6.11, for an interface with no checksum offload.
func (d *Device) sendSegments(m *message) {
	d.noGSO = true
	path := Path{device: d, to: m.peer, source: m.source, from: m.from, ecn: m.ecn}
	for payload := range slices.Chunk(m.buffer, m.segment) {
		d.sendOne(&path, payload)
	}
}

// SetGRO says whether the kernel may merge datagrams on their way to the socket, as it does at first.
func (d *Device) SetGRO(allowed bool) error {
	value := 0
	if allowed {
		value = 1
	}
	return unix.SetsockoptInt(d.fd, unix.SOL_UDP, unix.UDP_GRO, value)
}
