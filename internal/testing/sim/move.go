package sim

import (
	"net/netip"
	"time"
)

const (
	// moveTime is how long a move may take to be noticed: an idle process pings its peers only
	// now and then, and they may be cut off meanwhile.
	moveTime = 20 * time.Second
	// moveTries bounds how often a move waits for the dials to and from its host to end.
	moveTries = 20
)

// Move changes the address at which the network sees the process, as a NAT or a new lease
// does. The process is not told, and what is sent to the old address vanishes.
func (p *Node) Move(to netip.AddrPort) {
	n := p.network
	delete(n.nodes, p.Addr)
	n.vacated[p.Addr] = true
	p.Addr = to
	n.nodes[to] = p
	delete(n.vacated, to)
}

// drawMove gives a host another port, or another IP address, at some moment.
func (s *scenario) drawMove(h *host) {
	ip := h.addr.Addr().As4()
	ip[1]++ // the last byte names the host
	to := pick(s, netip.AddrPortFrom(h.addr.Addr(), h.addr.Port()+1), netip.AddrPortFrom(netip.AddrFrom4(ip), h.addr.Port()))
	tries := 0
	var move func()
	move = func() {
		tries++
		if !s.mayMove(h) {
			if tries < moveTries {
				s.at(0, move)
			}
			return
		}
		s.lastEvent = max(s.lastEvent, s.network.Now+moveTime)
		h.formerAddr = h.addr
		h.addr = to
		h.process.Move(to)
	}
	s.at(0, move)
}

// mayMove reports whether every connection could outlive the move of a host. A dial to its old
// address could not, nor could one from there that gives way to a dial to the new one. Nor could
// a connection whose other end has moved too.
func (s *scenario) mayMove(h *host) bool {
	for _, other := range s.hosts {
		if other.formerAddr.IsValid() {
			return false
		}
		if other == h || other.process.Ended() {
			continue
		}
		if other.process.mayBeDialing(h) || h.process.mayBeDialing(other) {
			return false
		}
	}
	return true
}

func (p *process) mayBeDialing(h *host) bool {
	for _, peer := range p.PeersAt(h.addr) {
		if _, open := p.Route(peer); !open {
			return true
		}
	}
	return false
}

// isAt reports whether the host has or had an address.
func (h *host) isAt(addr string) bool {
	return addr == h.addr.String() || h.formerAddr.IsValid() && addr == h.formerAddr.String()
}
