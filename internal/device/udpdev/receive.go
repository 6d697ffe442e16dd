package udpdev

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
)

// Receive implements device.Device. ICMP errors come only after every waiting datagram,
// so that a peer's last packets are processed before the error that its port has closed.
func (d *Device) Receive(time.Duration) []device.Datagram {
	headers := d.in.headers
	switch {
	case len(d.received) == 0:
		// The kernel's search for a second datagram would delay one that comes alone.
		headers = headers[:1]
	case d.merging:
		headers = headers[:groBatch]
	}
	d.received = d.received[:0]
	d.merging = false
	n, errno := transfer(unix.SYS_RECVMMSG, d.fd, headers)
	if errno != 0 && errno != unix.EAGAIN {
		// That was the notice of an ICMP error, and reading it has cleared it.
		d.icmp.inKernel = true
		n, _ = transfer(unix.SYS_RECVMMSG, d.fd, headers)
	}
	for i := range n {
		d.unpack(&headers[i], &d.in.messages[i])
	}
	d.stats.KernelReceived += uint64(len(d.received))
	if d.icmp.inKernel || d.icmp.waiting > 0 {
		if n == len(headers) { // more datagrams may wait, so no buffer is free for an error
			n = receiveBatch
		}
		d.received = d.icmp.appendTo(d.received, d.fd, d.in, n)
		if d.icmp.waiting > 0 {
			d.Wake()
		}
	}
	return d.received
}

// unpack takes apart what GRO has merged.
func (d *Device) unpack(h *header, m *message) {
	data, peer := m.buffer[:h.length], m.peer.addrPort()
	info := h.takeControl(m)
	segment := cmp.Or(info.segment, len(data))
	d.merging = d.merging || segment < len(data)
	for first := true; first || len(data) > 0; first = false {
		size := min(segment, len(data))
		if size <= d.info.MaxPayload && h.Flags&unix.MSG_TRUNC == 0 {
			d.received = append(d.received, device.Datagram{Payload: data[:size], Peer: peer, Local: info.local, ECN: info.ecn})
		} else {
			d.stats.ReceiveDropped++
		}
		data = data[size:]
	}
}
