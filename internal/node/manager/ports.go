package manager

import (
	"crypto/subtle"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/stream"
)

const (
	// These follow the kernel's defaults.
	firstUserPort      = 1024
	firstEphemeralPort = 32768
	ephemeralPorts     = 28232
)

// A clientPort stands in for a client's UDP socket, with the link.Station that the client would run on it.
type clientPort struct {
	device.Sender // for OpenPath and Flush, which a station that only refers never calls
	ports         device.Ports
	number        uint16
	clients       []*client // one for each key of the endpoint
	link          *link.Station
	incoming      [1]device.Datagram
}

// SendTo answers from the port that was dialed, as a firewall on the way expects.
func (p *clientPort) SendTo(to netip.AddrPort, _ netip.Addr, payload []byte) {
	p.ports.SendFrom(p.number, to, payload)
}

// pickPort returns the port that a new client may have, whatever its key. Zero asks for any.
func (m *Manager) pickPort(port uint16) (uint16, error) {
	switch {
	case port == 0:
		first := rand.N(ephemeralPorts)
		for i := range ephemeralPorts {
			if port := uint16(firstEphemeralPort + (first+i)%ephemeralPorts); !m.taken(port) {
				return port, nil
			}
		}
		return 0, fmt.Errorf("its clients have all the ports from %d to %d; name another",
			firstEphemeralPort, firstEphemeralPort+ephemeralPorts-1)
	case port < firstUserPort:
		return 0, fmt.Errorf("it gives out no port below %d; name a higher one, or 0 for any", firstUserPort)
	}
	if old := m.ports[port]; old != nil {
		for _, c := range slices.Clone(old.clients) {
			c.out.Conn.CheckHangUp()
		}
	}
	if m.taken(port) {
		return 0, fmt.Errorf("port %d: %w; name another, or 0 for any", port, unix.EADDRINUSE)
	}
	return port, nil
}

func (m *Manager) taken(port uint16) bool {
	return m.ports[port] != nil || port == m.device.Info().Addr.Port()
}

// sharesPort reports whether an enrolment adds a key to a port that its user has. It proves that with one of the port's keys.
func (c *client) sharesPort(e *node.Enrolment) bool {
	p := c.manager.ports[e.Port]
	return p != nil && slices.ContainsFunc(p.clients, func(holder *client) bool {
		return holder.user == c.user && subtle.ConstantTimeCompare(holder.tenant.key[:], e.Beside) == 1
	})
}

// openPort gives a client that has just been enrolled its port.
func (c *client) openPort() (err error) {
	m := c.manager
	if p := m.ports[c.port]; p != nil {
		p.clients = append(p.clients, c)
		return p.updateKeys()
	}
	info := m.device.Info()
	p := &clientPort{Sender: m.device, ports: m.device.Ports, number: c.port, clients: []*client{c}}
	p.link, err = link.NewStation(link.Config{
		Key: c.tenant.key, Trusted: c.tenant.trusted, Name: stationName(netip.AddrPortFrom(info.Addr.Addr(), c.port)),
		MaxPayload: info.MaxPayload, Random: readRandom,
	}, p)
	if err == nil {
		p.link.ReferTo(info.Addr.Port())
		m.ports[c.port] = p
	}
	return err
}

// closePort takes the client's key from its port, and frees a port that has no other.
func (c *client) closePort() {
	p := c.manager.ports[c.port]
	if p == nil {
		return
	}
	p.clients = slices.DeleteFunc(p.clients, func(other *client) bool { return other == c })
	if len(p.clients) == 0 {
		delete(c.manager.ports, c.port)
		return
	}
	_ = p.updateKeys() // The station has taken each of these keys before.
}

func (p *clientPort) updateKeys() error {
	keys := make([]link.Key, len(p.clients))
	for i, c := range p.clients {
		keys[i] = c.tenant.key
	}
	return p.link.SetKeys(keys)
}

// receiveOnPort reports whether a client has the port.
func (m *Manager) receiveOnPort(port uint16, datagram device.Datagram) bool {
	p := m.ports[port]
	if p != nil {
		p.incoming[0] = datagram
		p.link.Receive(m.now, p.incoming[:])
	}
	return p != nil
}

// localDialResult says what a dial would find at a port of a bare address that no client
// with its key has. A real dial would get no answer, since a bare device does not receive its own packets.
func (m *Manager) localDialResult(port uint16) stream.Reason {
	if m.ports[port] != nil {
		return stream.ReasonWrongKey
	}
	return stream.ReasonNobody
}
