package shm

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/stream"
)

// pieceBytes is small enough that the two copies of a transfer overlap early, and stay in the caches.
// Half as much takes a tenth longer between cores that share no cache.
const pieceBytes = 32<<10 - stream.PieceHeaderLen

// A transport joins a stream.Channel to a Conn, as the one's stream.Transport and the other's Handler.
type transport struct {
	connector *Connector
	addr      netip.AddrPort
	key       link.Key
	channel   *stream.Channel
	conn      *Conn // nil during the handshake

	// These are the handshake's descriptors, or -1. peerDial is a simultaneous dial of the peer's, which ours overrides.
	socket, memory, peerDial int
}

func (t *transport) readAnswer() {
	message, passed, err := Receive(t.socket, make([]byte, maxHello))
	if errors.Is(err, unix.EAGAIN) {
		return
	}
	CloseFD(&passed)
	h, ok := t.connector.config.open(message, t.key)
	if !ok || t.start(t.memory, Creator) != nil {
		t.channel.Fail(stream.ErrDeclined)
		return
	}
	t.opened(h)
}

// start turns the handshake's socket into a connection.
func (t *transport) start(memory int, end End) (err error) {
	t.conn, err = t.connector.hub.NewConn(t.socket, memory, end, t)
	if err == nil {
		t.socket = -1
		t.connector.Stats.Peers++
	}
	t.endHandshake()
	return err
}

func (t *transport) opened(h hello) {
	t.channel.Opened(stream.Sizes{Record: min(h.maxRecord, t.connector.config.MaxRecord), Piece: pieceBytes, PerFrame: 1})
}

// overrides reports whether our dial goes on in place of one that has come from the peer's
// address. When both dial at once with one key, the lower address wins. It keeps the other's socket
// open and unanswered, so that the peer accepts our dial instead of turning to the network.
func (t *transport) overrides(socket int, key link.Key) bool {
	if t.conn != nil {
		t.conn.CheckHangUp() // a peer that has restarted may have left frames, which come first
	}
	if t.socket < 0 || t.key != key || t.connector.addrFor(t.addr).Compare(t.addr) > 0 {
		return false
	}
	t.drop(&t.peerDial)
	t.peerDial = socket
	_ = t.connector.hub.Watch(socket, func() { t.drop(&t.peerDial) }) // it cannot fail for a watched socket
	return true
}

func (t *transport) drop(socket *int) {
	if *socket >= 0 {
		t.connector.hub.Drop(*socket)
		*socket = -1
	}
}

func (t *transport) endHandshake() {
	t.drop(&t.peerDial)
	t.drop(&t.socket)
	CloseFD(&t.memory)
}

func (t *transport) Reserve(size int, bulk bool) []byte { return t.conn.Reserve(size, bulk) }
func (t *transport) Resume()                            { t.channel.Resume() }
func (t *transport) Down(cause error)                   { t.channel.Fail(cause) }

// Commit ignores the urgency, since nothing is gained by holding a frame back.
func (t *transport) Commit(kind stream.Kind, n int, _ channel.Urgency) (joined bool) {
	t.conn.Commit(uint8(kind), n)
	t.connector.Stats.Sent++
	return false
}

func (t *transport) Consumed() channel.Position {
	if t.conn == nil {
		return 0
	}
	return channel.Position(t.conn.Consumed())
}

func (t *transport) Close() {
	t.endHandshake()
	if t.conn != nil {
		t.conn.Close()
		t.connector.Stats.Peers--
	}
	t.connector.transports.Remove(t.addr, t)
}

func (t *transport) Receive(kind uint8, frame []byte) {
	t.connector.Stats.Received++
	if t.channel.Closing() {
		t.conn.stopAcks() // the frame is dropped, and the peer must not count it as delivered
	}
	t.channel.Receive(stream.Kind(kind), frame)
}
