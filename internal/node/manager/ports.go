package manager

import (
	"crypto/rand"
	"fmt"
	random "math/rand/v2"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/stream"
)

const (
	// These follow the kernel's defaults.
	firstUserPort            = 1024
	firstFreePort, freePorts = 32768, 28232
)

// Ports is the rest of an address that is a device's alone. With no kernel to do so, the
// manager gives out its ports, and answers on them.
type Ports interface {
	// Share has Receive offer to take each datagram for another port than the device's
	// own. If take declines it, the port is reported closed.
	Share(take func(port uint16, datagram device.Datagram) bool)
	// SendFrom is SendTo from such a port.
	SendFrom(port uint16, to netip.AddrPort, payload []byte)
}

// A clientPort stands in for a client's UDP socket, with the tenant that the client would run on it.
type clientPort struct {
	device.Sender // for Path and Flush, which a tenant that only refers never calls
	ports         Ports
	client        *client
	link          *link.Station
	knock         device.Datagram
}

// SendTo answers from the port that was dialed, as a firewall on the way expects.
func (d *clientPort) SendTo(to netip.AddrPort, payload []byte) {
	d.ports.SendFrom(d.client.port, to, payload)
}

// pickPort returns the port that a new client may have, whatever its key. Zero asks for any.
func (m *Manager) pickPort(port uint16) (uint16, error) {
	switch {
	case port == 0:
		for first, i := random.N(freePorts), 0; i < freePorts; i++ {
			if port := uint16(firstFreePort + (first+i)%freePorts); !m.taken(port) {
				return port, nil
			}
		}
		return 0, fmt.Errorf("its clients have all the ports from %d to %d; name another", firstFreePort, firstFreePort+freePorts-1)
	case port < firstUserPort:
		return 0, fmt.Errorf("it gives out no port below %d; name a higher one, or 0 for any", firstUserPort)
	}
	if old := m.ports[port]; old != nil {
		old.client.out.Conn.Settle() // it may have gone, unnoticed so far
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
	d := &clientPort{Sender: m.device, ports: m.device.Ports, client: c}
	host, _ := os.Hostname() // the address tells tenants apart anyway
	d.link, err = link.NewStation(link.Config{
		Key: c.tenant.key, Trusted: c.tenant.trusted, Name: host + " " + netip.AddrPortFrom(info.Addr.Addr(), c.port).String(),
		MaxPayload: info.MaxPayload, Random: func(b []byte) { rand.Read(b) },
	}, d)
	if err == nil {
		d.link.ReferTo(info.Addr.Port())
		m.ports[c.port] = d
	}
	return err
}

// receiveOnPort reports whether a client has the port.
func (m *Manager) receiveOnPort(port uint16, datagram device.Datagram) bool {
	d := m.ports[port]
	if d != nil {
		d.knock = datagram
		d.link.Receive(m.now, &d.knock)
	}
	return d != nil
}

// whyNotHere says what a dial would find at a port of a bare address that no client with its
// key has. Such a device does not hear its own packets.
func (m *Manager) whyNotHere(port uint16) stream.Reason {
	if m.ports[port] != nil {
		return stream.ReasonWrongKey
	}
	return stream.ReasonNobody
}
