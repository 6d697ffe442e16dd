package shm

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/container/multimap"
	"github.com/xnic-net/xnic/internal/namespace"
	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/stream"
	"github.com/xnic-net/xnic/proto/wire"
)

// Config describes an endpoint to the others on its host.
type Config struct {
	Addr      netip.AddrPort
	Keys      []link.Key // the first is for dials
	Trusted   bool
	MaxRecord int
	Channels  *stream.Set
	// Accept returns the handler of a channel that a peer opens, or nil to refuse it.
	Accept func(from netip.AddrPort, key wire.KeyID, ch channel.Channel) channel.Handler
}

// Stats counts the frames that an endpoint has exchanged through shared memory.
type Stats struct {
	Sent     uint64 `json:"sent"`
	Received uint64 `json:"received"`
	Peers    int    `json:"peers"` // at present
}

// A Connector opens channels to and from the endpoints of the same user in the same
// network namespace. Each listens on an abstract socket that is named after its address.
type Connector struct {
	Stats Stats

	config   Config
	hub      *Hub
	net      *namespace.Net
	listener int // -1 once closed
	// A peer has a channel for each of our addresses that it has dialed.
	transports multimap.Map[netip.AddrPort, *transport]
}

func socketName(addr netip.AddrPort) string { return "@xnic/endpoint/" + addr.String() }

// NewConnector starts listening in the calling thread's network namespace.
func NewConnector(hub *Hub, config Config) (*Connector, error) {
	net, err := namespace.Current()
	if err != nil {
		return nil, err
	}
	c := &Connector{config: config, hub: hub, net: net, transports: multimap.Map[netip.AddrPort, *transport]{}}
	c.listener, err = Listen(socketName(config.Addr))
	if err == nil {
		err = hub.Watch(c.listener, c.accept)
	}
	if err != nil {
		return nil, errors.Join(err, net.Close())
	}
	return c, nil
}

// Close stops listening, and ends the channels that are left.
func (c *Connector) Close() error {
	c.StopListening()
	for _, transports := range c.transports {
		for _, t := range transports {
			t.channel.Close(false)
		}
	}
	return c.net.Close()
}

// StopListening gives up the address, and leaves the channels as they are.
func (c *Connector) StopListening() {
	if c.listener >= 0 {
		c.hub.Drop(c.listener)
		c.listener = -1
	}
}

// SetKeys replaces Config.Keys. The channels stay as they are.
func (c *Connector) SetKeys(keys []link.Key) { c.config.Keys = keys }

// Dial implements proto.Dialer. Any failure leaves the peer to the network.
func (c *Connector) Dial(addr netip.AddrPort, handler channel.Handler) channel.Channel {
	if c.listener < 0 {
		return nil
	}
	t := &transport{connector: c, addr: addr, key: c.config.Keys[0], memory: -1, peerDial: -1}
	err := c.net.Do(func() (err error) {
		t.socket, err = c.connect(addr)
		return err
	})
	if err != nil || c.hub.Watch(t.socket, t.readAnswer) != nil {
		return nil
	}
	t.memory, err = NewMemory()
	if err != nil || !sameUser(t.socket) || Send(t.socket, c.hello(t), t.memory) != nil {
		t.endHandshake()
		return nil
	}
	c.add(t, handler)
	return t.channel
}

// connect finds the endpoint that a datagram to addr would reach.
func (c *Connector) connect(addr netip.AddrPort) (int, error) {
	socket, err := Connect(socketName(addr))
	if err == nil {
		return socket, nil
	}
	wildcards := []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} // [::] serves IPv4 too
	if !addr.Addr().Is4() {
		wildcards = wildcards[1:]
	}
	for _, ip := range wildcards {
		wildcard := netip.AddrPortFrom(ip, addr.Port())
		if wildcard == c.config.Addr {
			break
		}
		socket, err = Connect(socketName(wildcard))
		if err == nil {
			_, err = route.InterfaceOf(addr.Addr()) // a wildcard serves only this host's addresses
		}
		if err == nil {
			return socket, nil
		}
		CloseFD(&socket)
	}
	return -1, err
}

func sameUser(socket int) bool {
	peer, err := Credentials(socket)
	return err == nil && IsOwnUser(peer)
}

// addrFor returns our address as a peer knows it.
func (c *Connector) addrFor(peer netip.AddrPort) netip.AddrPort {
	if own := c.config.Addr; own.Addr().IsUnspecified() {
		return netip.AddrPortFrom(peer.Addr(), own.Port())
	}
	return c.config.Addr
}

func (c *Connector) hello(t *transport) []byte {
	return c.config.seal(hello{from: c.addrFor(t.addr), maxRecord: c.config.MaxRecord, key: t.key})
}

func (c *Connector) add(t *transport, handler channel.Handler) {
	t.channel = c.config.Channels.New(t, handler)
	c.transports.Add(t.addr, t)
}

func (c *Connector) accept() {
	for {
		socket, err := Accept(c.listener)
		switch {
		case errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ECONNABORTED):
			return
		case err != nil:
			c.StopListening() // no descriptors are left, so peers are better off with the network
			return
		case !sameUser(socket):
			unix.Close(socket)
			return // another user's flood of connections must not keep us in this loop
		}
		if err := c.hub.Watch(socket, func() { c.readHello(socket) }); err == nil {
			c.readHello(socket)
		}
	}
}

func (c *Connector) readHello(socket int) {
	message, memory, err := Receive(socket, make([]byte, maxHello))
	if errors.Is(err, unix.EAGAIN) {
		return
	}
	defer CloseFD(&memory)
	h, ok := c.config.open(message, c.config.Keys...)
	if !ok || hungUp(socket) {
		c.hub.Drop(socket)
		return
	}
	for _, old := range c.transports[h.from] {
		if old.overrides(socket, h.key) {
			return
		}
	}
	t := &transport{connector: c, addr: h.from, key: h.key, socket: socket, memory: -1, peerDial: -1}
	if err := t.start(memory, Attacher); err != nil {
		return
	}
	c.add(t, nil)
	if t.channel.Accept(c.config.Accept(h.from, link.KeyIDOf(h.key), t.channel)) {
		_ = Send(socket, c.hello(t), -1) // if the peer has gone, the connection reports that
		t.opened(h)
	}
}
