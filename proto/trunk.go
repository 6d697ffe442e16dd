package proto

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/stream"
)

var errTrunk = errors.New("its node manager is lost")

// A trunk is a connection to a node manager, for all the endpoints behind that. There is one
// for each of our addresses that the manager has dialed, and we dial none while there is any.
type trunk struct {
	stack  *Stack
	addr   netip.AddrPort
	line   *stream.Trunk
	opened bool
}

func (s *Stack) newTrunk(conn *link.Conn) *trunk {
	t := &trunk{stack: s, addr: conn.Addr()}
	t.line = stream.NewTrunk(conn, t)
	s.trunks.Add(t.addr, t)
	s.trunkCount++
	return t
}

func (s *Stack) trunkTo(manager netip.AddrPort) *trunk {
	if s.trunks.First(manager) == nil {
		conn := s.Link.Add(manager, s.acceptTrunk)
		conn.Trunk = true
		conn.Open()
	}
	return s.trunks.First(manager)
}

func (s *Stack) acceptTrunk(conn *link.Conn) channel.Handler { return s.newTrunk(conn).line }

func (s *Stack) closeTrunks() {
	for _, addr := range slices.SortedFunc(maps.Keys(s.trunks), netip.AddrPort.Compare) {
		for _, t := range s.trunks[addr] {
			t.line.Close()
		}
	}
	clear(s.trunks)
	s.trunkCount = 0
}

// Full implements stream.Conn.
func (t *trunk) Full() bool { return t.line.Full() }

// Send implements stream.Conn.
func (t *trunk) Send(to netip.AddrPort, f *stream.Frame, when channel.Urgency) {
	t.line.Send(stream.Ports{Source: t.stack.addr.Port(), Destination: to.Port()}, f, when)
}

// Receive implements stream.TrunkHandler.
func (t *trunk) Receive(_ *stream.Trunk, ports stream.Ports, f *stream.Frame) {
	t.stack.Mux.Receive(t, netip.AddrPortFrom(t.addr.Addr(), ports.Source), f)
}

// Writable implements stream.TrunkHandler.
func (t *trunk) Writable(*stream.Trunk) {
	t.opened = true
	t.stack.Mux.Writable()
}

// Down implements stream.TrunkHandler.
func (t *trunk) Down(_ *stream.Trunk, cause error) {
	t.stack.trunks.Remove(t.addr, t)
	t.stack.trunkCount--
	if _, referred := errors.AsType[link.Referral](cause); referred {
		cause = errors.New("it refers us on")
	}
	t.stack.Mux.Fail(t, fmt.Errorf("%w: %w", errTrunk, cause))
}
