package udpdev

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
)

// Receive implements device.Device. Bounces come only after every waiting datagram,
// so that a peer's last words are heard before the news that its port has closed.
func (d *Device) Receive(time.Duration) []device.Datagram {
	d.received = d.received[:0]
	n, errno := transfer(unix.SYS_RECVMMSG, d.fd, d.in.headers)
	if errno != 0 && errno != unix.EAGAIN {
		// That was the notice of an ICMP error, and reading it has cleared it.
		d.bounces.inKernel = true
		n, _ = transfer(unix.SYS_RECVMMSG, d.fd, d.in.headers)
	}
	for i := range n {
		h, m := &d.in.headers[i], &d.in.messages[i]
		if h.Flags&unix.MSG_TRUNC != 0 {
			d.stats.ReceiveDropped++
			continue
		}
		d.received = append(d.received, device.Datagram{Payload: m.buffer[:h.length], Peer: m.peer.addrPort()})
	}
	d.stats.KernelReceived += uint64(len(d.received))
	if d.bounces.inKernel || d.bounces.waiting > 0 {
		d.receiveBounces(n)
	}
	return d.received
}
