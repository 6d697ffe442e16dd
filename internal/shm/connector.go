package shm

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/container/multimap"
	"github.com/xnic-net/xnic/internal/namespace"
	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/stream"
)

// Config describes an endpoint to its neighbours.
type Config struct {
	Addr      netip.AddrPort
	Key       []byte
	Trusted   bool
	MaxRecord int
	Channels  *stream.Set
	// Accept returns the handler of a channel that a neighbour opens, or nil to refuse it.
	Accept func(from netip.AddrPort, ch channel.Channel) channel.Handler
}

// Stats counts the frames that an endpoint has exchanged with its neighbours.
type Stats struct {
	Sent     uint64 `json:"sent"`
	Received uint64 `json:"received"`
	Peers    int    `json:"peers"` // at present
}

// Connector is the proto.Shortcut to the endpoints of the same user in the same
// network namespace. Each listens on an abstract socket that is named after its address.
type Connector struct {
	Stats Stats

	config   Config
	hub      *Hub
	net      *namespace.Net
	listener int // -1 once closed
	// A neighbour has a channel for each of our addresses that it has dialed.
	carriers multimap.Map[netip.AddrPort, *carrier]
}

func socketName(addr netip.AddrPort) string { return "@xnic/endpoint/" + addr.String() }

// NewConnector starts listening in the calling thread's network namespace.
func NewConnector(hub *Hub, config Config) (n *Connector, err error) {
	n = &Connector{config: config, hub: hub, carriers: multimap.Map[netip.AddrPort, *carrier]{}}
	if n.net, err = namespace.Current(); err != nil {
		return nil, err
	}
	if n.listener, err = Listen(socketName(config.Addr)); err == nil {
		err = hub.Watch(n.listener, n.accept)
	}
	if err != nil {
		return nil, errors.Join(err, n.net.Close())
	}
	return n, nil
}

// Close stops listening, and ends the channels that are left.
func (n *Connector) Close() error {
	n.StopListening()
	for _, carriers := range n.carriers {
		for _, c := range carriers {
			c.duct.Close(false)
		}
	}
	return n.net.Close()
}

// StopListening gives up the address, and leaves the channels as they are.
func (n *Connector) StopListening() {
	if n.listener >= 0 {
		n.hub.Drop(n.listener)
		n.listener = -1
	}
}

// Dial implements proto.Shortcut. Whatever goes wrong leaves the peer to the network.
func (n *Connector) Dial(addr netip.AddrPort, handler channel.Handler) channel.Channel {
	socket := -1
	if n.listener < 0 || n.net.Do(func() (err error) { socket, err = n.connect(addr); return err }) != nil {
		return nil
	}
	c := &carrier{neighbours: n, addr: addr, socket: socket, memory: -1, rival: -1}
	if n.hub.Watch(socket, c.hearAnswer) != nil {
		return nil
	}
	var err error
	if c.memory, err = NewMemory(); err != nil || !sameUser(socket) || Send(socket, n.greet(addr), c.memory) != nil {
		c.release()
		return nil
	}
	n.add(c).Attach(handler)
	return c.duct
}

// connect finds the endpoint that a datagram to addr would reach.
func (n *Connector) connect(addr netip.AddrPort) (socket int, err error) {
	if socket, err = Connect(socketName(addr)); err == nil {
		return socket, nil
	}
	for _, wildcard := range wildcardsFor(addr) {
		if wildcard == n.config.Addr {
			break
		}
		socket, err = Connect(socketName(wildcard))
		if err != nil {
			continue
		}
		if err = checkLocal(addr.Addr()); err == nil {
			return socket, nil
		}
		unix.Close(socket)
	}
	return -1, err
}

// wildcardsFor returns the wildcard addresses that serve addr. [::] serves IPv4 too.
func wildcardsFor(addr netip.AddrPort) []netip.AddrPort {
	both := netip.AddrPortFrom(netip.IPv6Unspecified(), addr.Port())
	if addr.Addr().Is4() {
		return []netip.AddrPort{netip.AddrPortFrom(netip.IPv4Unspecified(), addr.Port()), both}
	}
	return []netip.AddrPort{both}
}

func checkLocal(addr netip.Addr) error {
	routes, err := route.Open()
	if err != nil {
		return err
	}
	defer routes.Close()
	_, err = routes.Interface(addr)
	return err
}

func sameUser(socket int) bool {
	peer, err := Credentials(socket)
	return err == nil && IsOwnUser(peer)
}

// addrFor returns our address as a neighbour knows it.
func (n *Connector) addrFor(neighbour netip.AddrPort) netip.AddrPort {
	if own := n.config.Addr; own.Addr().IsUnspecified() {
		return netip.AddrPortFrom(neighbour.Addr(), own.Port())
	}
	return n.config.Addr
}

func (n *Connector) greet(to netip.AddrPort) []byte {
	return n.config.seal(greeting{n.addrFor(to), n.config.MaxRecord})
}

func (n *Connector) add(c *carrier) *stream.Channel {
	c.duct = n.config.Channels.New(c)
	n.carriers.Add(c.addr, c)
	return c.duct
}

func (n *Connector) accept() {
	socket, err := Accept(n.listener)
	for ; err == nil; socket, err = Accept(n.listener) {
		if !sameUser(socket) {
			unix.Close(socket)
			return // a flood of these must not keep us here
		}
		if fd := socket; n.hub.Watch(fd, func() { n.hearGreeting(fd) }) == nil {
			n.hearGreeting(fd)
		}
	}
	if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.ECONNABORTED) {
		n.StopListening() // with no descriptors left, neighbours are better off with the network
	}
}

func (n *Connector) hearGreeting(socket int) {
	message, memory, err := Receive(socket, make([]byte, maxGreeting))
	if errors.Is(err, unix.EAGAIN) {
		return
	}
	if memory >= 0 {
		defer unix.Close(memory)
	}
	g, ok := n.config.open(message)
	if !ok || hungUp(socket) {
		n.hub.Drop(socket)
		return
	}
	for _, old := range n.carriers[g.from] {
		if !old.yieldTo(socket) {
			return
		}
	}
	n.answer(g, socket, memory)
}

func (n *Connector) answer(g greeting, socket, memory int) {
	c := &carrier{neighbours: n, addr: g.from, socket: socket, memory: -1, rival: -1}
	if c.start(memory, Attacher) != nil {
		c.release()
		return
	}
	handler := n.config.Accept(g.from, n.add(c))
	if handler == nil {
		c.duct.Close(false)
		return
	}
	c.duct.Attach(handler)
	_ = Send(socket, n.greet(g.from), -1) // if the neighbour has gone, the line says so
	c.opened(g)
}
