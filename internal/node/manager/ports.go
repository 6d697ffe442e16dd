package manager

import (
	"fmt"
	"math/rand/v2"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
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
	client        *client
	link          *link.Station
	incoming      [1]device.Datagram
}

// SendTo answers from the port that was dialed, as a firewall on the way expects.
func (p *clientPort) SendTo(to netip.AddrPort, _ netip.Addr, payload []byte) {
	p.ports.SendFrom(p.client.port, to, payload)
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
		old.client.out.Conn.CheckHangUp()
	}
	if m.taken(port) {
		return 0, fmt.Errorf("port %d: %w; name another, or 0 for any", port, unix.EADDRINUSE)
	}
	return port, nil
}

func (m *Manager) taken(port uint16) bool {
	return m.ports[port] != nil || port == m.device.Info().Addr.Port()
}

// openPort gives a client that has just been enrolled its port.
func (c *client) openPort() (err error) {
	m := c.manager
	info := m.device.Info()
	p := &clientPort{Sender: m.device, ports: m.device.Ports, client: c}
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
