package socket

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// From minChunk bytes on, a write is copied to chunks, which travel as attachments. Below
	// that, the packets that announce a chunk and report its arrival cost more than they save.
	minChunk = 48 << 10
	maxChunk = 256 << 10
	// A socket may always have freeChunks on their way. It copies further ones only when the
	// channel is about to run out, so that they are still in the cache when they are sealed.
	freeChunks = 3
)

// outbound is the direction of a socket that we write. It has no buffer of its own:
// bytes count as written once the channel or a chunk holds them.
type outbound struct {
	socket *Socket
	writer pendingIO
	turn   list.Node[Socket] // in session.writers
	err    error

	sent, limit uint64
	blockedAt   uint64           // the limit of which the peer has heard that we have reached it
	position    channel.Position // after the last data record
	chunks      int              // that have not arrived
	closer      msg.Waiter       // waits for those
}

func (out *outbound) init(s *Socket) {
	out.socket = s
	out.limit = firstWindow
}

func (out *outbound) start(p []byte, more bool) (over bool) {
	out.writer.rest = p
	for out.err == nil && len(out.writer.rest) > 0 {
		wrote := out.writeTurn(more)
		if !wrote {
			return false
		}
	}
	return true
}

func (out *outbound) end() (int, error) {
	n := out.writer.done
	out.writer = pendingIO{}
	out.turn.Unlink()
	return n, out.err
}

// writeTurn writes the next piece of the pending write, and reports whether it could. If more
// is left that waits only for the channel, the socket goes to the back of the session's writers.
func (out *outbound) writeTurn(more bool) (wrote bool) {
	s := out.socket
	out.turn.Unlink()
	size := int(min(uint64(len(out.writer.rest)), out.limit-out.sent, maxChunk))
	if size == 0 {
		if out.blockedAt != out.limit {
			out.blockedAt = out.limit
			s.control(wire.RecordBlocked, 0)
		}
		return false
	}
	piece := out.writer.rest[:size]
	if size >= minChunk {
		wrote = out.attach(piece)
	} else {
		wrote = out.writeRecords(piece, more)
	}
	if wrote {
		out.sent += uint64(size)
		out.writer.advance(size)
		s.session.table.stats.BytesSent += uint64(size)
	}
	if len(out.writer.rest) > 0 {
		s.session.writers.PushBack(&out.turn, s)
	} else {
		out.writer.wake()
	}
	return wrote
}

func (out *outbound) writeRecords(piece []byte, more bool) bool {
	peer := out.socket.Peer()
	if !peer.HasRoom() {
		return false
	}
	r := wire.Record{Kind: wire.RecordData}
	r.Words[0] = out.socket.id
	out.position = peer.WriteParts(&r, &r, "", piece, more)
	return true
}

func (out *outbound) attach(piece []byte) bool {
	s := out.socket
	peer := s.Peer()
	if !peer.MayAttach() || out.chunks >= freeChunks && !peer.BulkIsBelow(maxChunk) {
		return false
	}
	c := s.session.table.newChunk(s, len(piece))
	c.outgoing = true
	copy(c.buffer.Bytes, piece)
	r := wire.Record{Kind: wire.RecordChunk}
	r.Words[2] = s.id
	peer.Attach(&r, "", c.buffer.Bytes, c)
	out.chunks++
	return true
}

// onChunkEnd needs no error: the peer refuses a chunk only after its shut record, and a departure fails the socket.
func (out *outbound) onChunkEnd() {
	out.chunks--
	if out.chunks == 0 && out.closer != nil {
		out.closer.Wake()
	}
}

func (out *outbound) onWindow(limit uint64) {
	out.limit = max(out.limit, limit)
	if out.err == nil && len(out.writer.rest) > 0 {
		session := out.socket.session
		session.writers.PushBack(&out.turn, out.socket)
		session.OnWritable()
	}
}

func (out *outbound) fail(cause error) {
	if out.err == nil {
		out.err = cause
	}
	out.turn.Unlink()
	out.writer.wake()
}
