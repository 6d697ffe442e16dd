package netdev

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
)

// writeLimit bounds a Flush while the socket's buffer is full, since package net has no
// write that does not block.
const writeLimit = time.Millisecond

// A sender queues datagrams, and writes them one by one.
type sender struct {
	conn          *net.UDPConn
	dscp          packet.DSCP
	marker        *marker
	queue         []outgoing // queue[next:] waits for Flush
	next          int
	frames        [][]byte // one for each place in the queue
	sent, dropped uint64
}

type outgoing struct {
	path    *path
	payload []byte
}

type path struct {
	sender  *sender
	to      netip.AddrPort
	class   packet.TrafficClass
	control []byte // picks the source address
}

func (s *sender) newPath(options device.PathOptions) path {
	to, local := options.To, options.Local
	p := path{sender: s, to: netip.AddrPortFrom(to.Addr().Unmap(), to.Port()), class: s.dscp.OnPath(options)}
	switch {
	case local.Is4():
		p.control = (&ipv4.ControlMessage{Src: local.AsSlice()}).Marshal()
	case local.Is6():
		p.control = (&ipv6.ControlMessage{Src: local.AsSlice()}).Marshal()
	}
	return p
}

// OpenPath implements device.Sender.
func (s *sender) OpenPath(options device.PathOptions) device.Path {
	if options.SourcePort != 0 || options.ViaKernel {
		return nil
	}
	p := s.newPath(options)
	return &p
}

// GSOThreshold implements device.Sender.
func (s *sender) GSOThreshold() int { return 0 }

// SendTo implements device.Sender.
func (s *sender) SendTo(to netip.AddrPort, local netip.Addr, payload []byte) {
	p := s.newPath(device.PathOptions{To: to, Local: local})
	for range 2 { // a goroutine that is preempted here misses its deadline
		s.extendDeadline()
		if s.write(&p, payload) {
			return
		}
	}
	s.dropped++
}

// Flush implements device.Sender.
func (s *sender) Flush() (again bool) {
	if len(s.queue) == 0 {
		return false
	}
	s.extendDeadline()
	for ; s.next < len(s.queue); s.next++ {
		if out := s.queue[s.next]; !s.write(out.path, out.payload) {
			return true
		}
	}
	s.queue = s.queue[:0]
	s.next = 0
	return false
}

// extendDeadline ignores the error of a closed socket, which the write then meets too.
func (s *sender) extendDeadline() { _ = s.conn.SetWriteDeadline(time.Now().Add(writeLimit)) }

// write sends or drops a datagram, and reports false if the deadline came first.
func (s *sender) write(p *path, payload []byte) bool {
	s.marker.use(p.class)
	_, _, err := s.conn.WriteMsgUDPAddrPort(payload, p.control, p.to)
	switch {
	case err == nil:
		s.sent++
	case errors.Is(err, os.ErrDeadlineExceeded):
		return false
	default:
		s.dropped++
	}
	return true
}

func (p *path) Reserve(frames [][]byte, size int) int {
	s := p.sender
	n := min(len(frames), device.MaxBatch-len(s.queue))
	for i := range n {
		frames[i] = s.frames[len(s.queue)+i][:size]
	}
	return n
}

func (p *path) Commit(frames [][]byte) {
	for _, frame := range frames {
		p.sender.queue = append(p.sender.queue, outgoing{path: p, payload: frame})
	}
}

func (p *path) Suspect() {}
func (p *path) Release() {}
