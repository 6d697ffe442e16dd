package netdev

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/xnic-net/xnic/device"
)

// writeLimit bounds a Flush while the socket's buffer is full, since package net has no
// write that does not block.
const writeLimit = time.Millisecond

// A sender queues datagrams, and writes them one by one.
type sender struct {
	conn          *net.UDPConn
	queue         []outgoing
	arena         []byte // holds their payloads
	used          int
	maxPayload    int
	sent, dropped uint64
}

type outgoing struct {
	path    *path
	payload []byte
}

type path struct {
	sender  *sender
	to      netip.AddrPort
	control []byte // picks the source address
}

func (s *sender) newPath(to netip.AddrPort, local netip.Addr) path {
	p := path{sender: s, to: netip.AddrPortFrom(to.Addr().Unmap(), to.Port())}
	switch {
	case local.Is4():
		p.control = (&ipv4.ControlMessage{Src: local.AsSlice()}).Marshal()
	case local.Is6():
		p.control = (&ipv6.ControlMessage{Src: local.AsSlice()}).Marshal()
	}
	return p
}

// SendVia implements device.Wildcard.
func (s *sender) SendVia(local netip.Addr, to netip.AddrPort, payload []byte) {
	p := s.newPath(to, local)
	for range 2 { // the first deadline may be an old one
		if s.write(&p, payload) {
			return
		}
		s.extendDeadline()
	}
	s.dropped++
}

// Flush implements device.Sender.
func (s *sender) Flush() (again bool) {
	if len(s.queue) == 0 {
		return false
	}
	s.extendDeadline()
	done := 0
	for done < len(s.queue) && s.write(s.queue[done].path, s.queue[done].payload) {
		done++
	}
	s.queue = slices.Delete(s.queue, 0, done)
	if len(s.queue) == 0 {
		s.used = 0
	}
	return len(s.queue) > 0
}

// extendDeadline ignores the error of a closed socket, which the write then meets too.
func (s *sender) extendDeadline() { _ = s.conn.SetWriteDeadline(time.Now().Add(writeLimit)) }

// write sends or drops a datagram, and reports false if the deadline came first.
func (s *sender) write(p *path, payload []byte) bool {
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

func (p *path) Suspect() {}
func (p *path) Release() {}

// OLD
func (s *sender) SendTo(to netip.AddrPort, payload []byte) { s.SendVia(netip.Addr{}, to, payload) }
func (s *sender) Path(to netip.AddrPort) device.Path       { return s.PathVia(netip.Addr{}, to) }
func (s *sender) PathVia(local netip.Addr, to netip.AddrPort) device.Path {
	p := s.newPath(to, local)
	return &p
}
func (p *path) Detour() device.Path     { return nil }
func (p *path) Train() device.Path      { return nil }
func (p *path) Variant(int) device.Path { return nil }
func (p *path) Frame() []byte {
	s := p.sender
	if len(s.queue) == device.MaxBatch || len(s.arena)-s.used < s.maxPayload {
		return nil
	}
	return s.arena[s.used:][:s.maxPayload]
}
func (p *path) Send(n int) {
	s := p.sender
	s.queue = append(s.queue, outgoing{path: p, payload: s.arena[s.used:][:n]})
	s.used += n
}
