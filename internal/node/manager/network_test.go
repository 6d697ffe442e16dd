package manager

import (
	"bytes"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	managerPort = 7000
	mtu         = 1472
)

// A network is in memory, so that whatever address junk may name, nothing leaves the test.
type network map[netip.Addr]*card

// A card is a device that sends so many packets a step, which makes it the bottleneck.
type card struct {
	device.Device // for what a manager never calls
	network       network
	addr          netip.AddrPort
	rate, left    int
	arrived       []device.Datagram
	frame         [mtu]byte
}

func (c *card) Info() device.Info {
	return device.Info{Addr: c.addr, MaxPayload: mtu, Backlog: 1024}
}

func (c *card) Stats() device.Stats { return device.Stats{} }
func (c *card) Flush() bool         { return false }
func (c *card) Err() error          { return nil }
func (c *card) Watch(int) error     { return nil }
func (c *card) Sleep(time.Duration) {}
func (c *card) Close() error        { return nil }
func (c *card) GSOThreshold() int   { return 0 }

func (c *card) OpenPath(options device.PathOptions) device.Path {
	if options.ViaKernel || options.SourcePort != 0 {
		return nil
	}
	return path{card: c, to: options.To}
}

func (c *card) Receive(time.Duration) (datagrams []device.Datagram) {
	datagrams = c.arrived
	c.arrived = nil
	c.left = c.rate
	return datagrams
}

// SendTo also plays the clients' own ports, which refer a hello to their manager.
func (c *card) SendTo(to netip.AddrPort, _ netip.Addr, payload []byte) {
	var hello wire.Hello
	switch far := c.network[to.Addr()]; {
	case far == nil:
	case to == far.addr:
		far.arrived = append(far.arrived, device.Datagram{Payload: bytes.Clone(payload), Peer: c.addr})
	case hello.Parse(payload):
		referral := wire.Reply{Kind: wire.KindReferral, Conn: hello.Conn, Token: hello.Echo(), Port: managerPort}
		c.arrived = append(c.arrived, device.Datagram{Payload: referral.Append(nil), Peer: to})
	}
}

type path struct {
	card *card
	to   netip.AddrPort
}

func (p path) Reserve(frames [][]byte, size int) int {
	if p.card.left == 0 {
		return 0
	}
	frames[0] = p.card.frame[:size]
	return 1
}

func (p path) Commit(frames [][]byte) {
	for _, frame := range frames {
		p.card.left--
		p.card.SendTo(p.to, netip.Addr{}, frame)
	}
}

func (path) Suspect() {}
func (path) Release() {}
