package link

import (
	"net/netip"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/multimap"
	"github.com/xnic-net/xnic/proto/wire"
)

// An addrPair is the two ends of a path. The local address is valid only on a device with
// a wildcard address, and only where it is known; otherwise the device picks it.
type addrPair struct {
	remote netip.AddrPort
	local  netip.Addr
}

// addrsOf returns the path by which a datagram has come.
func addrsOf(d *device.Datagram) addrPair { return addrPair{remote: d.Peer, local: d.Local} }

// A connTable finds a station's connections.
type connTable struct {
	recent *Conn // the last that find returned
	byID   map[wire.ConnID]*Conn
	all    list.List[Conn]
	// byAddr is for what names no id of ours: hellos, resets and ICMP errors.
	byAddr multimap.Map[netip.AddrPort, *Conn]
}

func newConnTable() connTable {
	return connTable{byID: map[wire.ConnID]*Conn{}, byAddr: multimap.Map[netip.AddrPort, *Conn]{}}
}

func (t *connTable) add(c *Conn) {
	t.all.PushBack(&c.links.all, c)
	t.byAddr.Add(c.Addr(), c)
}

func (t *connTable) setID(c *Conn, id wire.ConnID) {
	delete(t.byID, c.id)
	c.id = id
	t.byID[id] = c
}

// move files a connection under its peer's new address.
func (t *connTable) move(c *Conn, from netip.AddrPort) {
	t.byAddr.Remove(from, c)
	t.byAddr.Add(c.Addr(), c)
}

func (t *connTable) remove(c *Conn) {
	t.recent = nil
	c.links.all.Unlink()
	delete(t.byID, c.id)
	t.byAddr.Remove(c.Addr(), c)
}

// rotate moves the first connection to the end of the list, and returns it.
func (t *connTable) rotate() *Conn {
	c := t.all.Front()
	t.all.PushBack(&c.links.all, c)
	return c
}

// find returns the connection with an id, or nil.
func (t *connTable) find(id wire.ConnID) *Conn {
	if t.recent == nil || t.recent.id != id {
		t.recent = t.byID[id]
	}
	return t.recent
}

// on returns a connection on a path that fits, or nil. Both addresses must agree, since a NAT may
// show two hosts under one address to different addresses of ours.
func (t *connTable) on(path addrPair, fits func(*Conn) bool) *Conn {
	return t.byAddr.Find(path.remote, func(c *Conn) bool { return c.paths.mayUse(path.local) && fits(c) })
}

// unopenedOn returns the connection with a key that is dormant or dialing on a path, or nil.
// Simultaneous dials with different keys therefore make two connections.
func (t *connTable) unopenedOn(path addrPair, key wire.KeyID) *Conn {
	return t.on(path, func(c *Conn) bool { return c.state < open && c.key.id == key })
}

// openWith returns an open connection on a path with the peer's incarnation, or nil.
func (t *connTable) openWith(path addrPair, peer *wire.Params) *Conn {
	return t.on(path, func(c *Conn) bool { return c.state == open && c.session.peer.Incarnation == peer.Incarnation })
}

// predecessor returns a connection that the peer had on a path before it restarted, or nil. A node
// manager runs a station for each key on one port, so a trunk with another key is no sign of a restart.
func (t *connTable) predecessor(path addrPair, peer *wire.Params, key wire.KeyID) *Conn {
	return t.on(path, func(c *Conn) bool {
		otherStation := c.Trunk && peer.Trunk && c.key.id != key
		return c.state == open && c.session.peer.Incarnation != peer.Incarnation && !otherStation
	})
}
