package link

import (
	"net/netip"

	"github.com/xnic-net/xnic/device"
)

// An addrPair is the two ends of a path. The local address is valid only on a device with
// a wildcard address, and only where it is known; otherwise the device picks it.
type addrPair struct {
	remote netip.AddrPort
	local  netip.Addr
}

// addrsOf returns the path by which a datagram has come.
func addrsOf(d *device.Datagram) addrPair { return addrPair{remote: d.Peer, local: d.Local} }

// sendTo sends one datagram at once.
func (s *Station) sendTo(to addrPair, packet []byte) {
	if to.local.IsValid() && s.wildcard != nil {
		s.wildcard.SendVia(to.local, to.remote, packet)
		return
	}
	s.network.SendTo(to.remote, packet)
}

// pathTo asks the device for a path.
func (s *Station) pathTo(to addrPair) device.Path {
	if to.local.IsValid() && s.wildcard != nil {
		return s.wildcard.PathVia(to.local, to.remote)
	}
	return s.network.Path(to.remote)
}

// mayUse reports whether the connection is known to use a local address, or may yet turn out to.
func (c *Conn) mayUse(local netip.Addr) bool { return !c.local.IsValid() || c.local == local }

// openTo returns the oldest open connection to addr, or nil.
func (s *Station) openTo(addr netip.AddrPort) *Conn {
	return s.byAddr.Find(addr, func(c *Conn) bool { return c.state == open })
}

// unopenedOn returns the connection that is dormant or dialing on a path, or nil.
func (s *Station) unopenedOn(path addrPair) *Conn {
	return s.byAddr.Find(path.remote, func(c *Conn) bool { return c.state < open && c.mayUse(path.local) })
}

// Probe pings the open connections to addr. It is for when a further channel comes from
// there: if the peer has forgotten the earlier ones, it answers with resets.
func (s *Station) Probe(addr netip.AddrPort) {
	for _, c := range s.byAddr[addr] {
		if c.state == open {
			c.ping()
		}
	}
}
