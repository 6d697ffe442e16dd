package reuseport

import (
	"errors"
	"net"
	"net/netip"

	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/proto/wire"
)

// A Member is one endpoint's part in a shared address.
type Member struct {
	// Addr is the shared address, with the port that was picked if it was 0.
	Addr netip.AddrPort
	conn *net.UDPConn
}

// Join takes a part in an address. Hellos wait there until Refer.
func Join(addr netip.AddrPort, dscp packet.DSCP) (*Member, error) {
	conn, err := listen(addr, dscp)
	if err != nil {
		return nil, err
	}
	port := conn.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	return &Member{Addr: netip.AddrPortFrom(addr.Addr(), port), conn: conn}, nil
}

// Refer answers hellos with referrals to a port, until Close. It also has each sent from that port,
// which opens a stateful firewall on our side for the peer's next hello. Both together are shorter than a hello.
func (m *Member) Refer(port uint16, sendFromPort func(to netip.AddrPort, referral []byte)) {
	var datagram, control, answer [256]byte
	for {
		n, controlLen, _, from, err := m.conn.ReadMsgUDPAddrPort(datagram[:], control[:])
		if errors.Is(err, net.ErrClosed) {
			return
		}
		var hello wire.Hello
		if err != nil || !hello.Parse(datagram[:n]) || hello.Version == wire.Version && !hello.Whole() {
			continue
		}
		reply := wire.Reply{Kind: wire.KindReferral, Conn: hello.Conn, Token: hello.Echo(), Port: port, Shared: true}
		if hello.Version == wire.Version {
			sendFromPort(netip.AddrPortFrom(from.Addr().Unmap(), from.Port()), reply.Append(answer[:0]))
		} else {
			reply.Kind = wire.KindRefusal
			reply.Reason = wire.RefusedVersion
		}
		_, _, _ = m.conn.WriteMsgUDPAddrPort(reply.Append(answer[:0]), control[:controlLen], from) // The peer repeats its hello.
	}
}

// Close leaves the address to the other members. It may be called again, and on nil.
func (m *Member) Close() {
	if m != nil {
		_ = m.conn.Close() // It fails only the second time.
	}
}
