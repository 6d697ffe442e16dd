package proto

import (
	"fmt"
	"net/netip"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/stream"
)

// A trunkSession holds an endpoint's streams to the clients of one node manager. It is
// the trunk's stream.TrunkHandler and the session's stream.Conn, and maps ports to stream IDs.
type trunkSession struct {
	stack   *Stack
	trunk   *stream.Trunk
	session *stream.Session
}

func (s *Stack) newTrunkSession(trunk *stream.Trunk) stream.TrunkHandler {
	t := &trunkSession{stack: s, trunk: trunk}
	t.session = s.Mux.NewSession(t)
	return t
}

func (t *trunkSession) dial(port uint16, handler channel.Handler) channel.Channel {
	return t.session.Dial(stream.ID{Number: uint64(port)}, handler)
}

func (t *trunkSession) Accept(id stream.ID, ch channel.Channel) channel.Handler {
	return t.stack.Accept(netip.AddrPortFrom(t.trunk.Addr.Addr(), uint16(id.Number)), t.trunk.Conn.Key(), ch)
}

func (t *trunkSession) Send(id stream.ID, f *stream.Frame, when channel.Urgency) {
	t.trunk.Send(t.ports(id), f, when)
}

func (t *trunkSession) ports(id stream.ID) stream.Ports {
	return stream.Ports{Source: t.stack.addr.Port(), Destination: uint16(id.Number)}
}

func (t *trunkSession) BlockRoom(stream.ID) stream.Room {
	if t.trunk.TakesBlock() {
		return stream.RoomNow
	}
	return stream.RoomLater
}

// SendBlock takes a copy, since a block is sent to its end even if its transfer stops.
func (t *trunkSession) SendBlock(id stream.ID, b stream.Block, data []byte) {
	buffer := stream.NewBlockBuffer()
	t.trunk.SendBlock(t.ports(id), b, buffer[:copy(buffer[:], data)], buffer)
}

func (t *trunkSession) ExpectBlock(ports stream.Ports, b stream.Block) stream.Sink {
	return t.session.ExpectBlock(stream.ID{Number: uint64(ports.Source)}, b)
}

func (t *trunkSession) Receive(ports stream.Ports, f *stream.Frame) {
	t.session.Receive(stream.ID{Number: uint64(ports.Source)}, f)
}

func (t *trunkSession) Full() bool { return t.trunk.Full() }
func (t *trunkSession) Writable()  { t.stack.Mux.Writable() }
func (t *trunkSession) Down(cause error) {
	t.session.Fail(fmt.Errorf("%w: %w", stream.ErrTrunkLost, cause))
}
