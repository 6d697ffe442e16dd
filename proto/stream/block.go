package stream

import (
	"sync"

	"github.com/xnic-net/xnic/proto/channel"
)

const (
	// MaxBlock is the size of the largest block.
	MaxBlock = 128 << 10
	// BlockWindow is how many blocks may be unacknowledged on a stream.
	BlockWindow = 8
	// BlockLen is the size of a block frame's payload.
	BlockLen = 28

	// fullBlock makes two whole GSO batches at an MTU of 1,500 bytes. A block's last packet ends a batch.
	fullBlock = 2 * 44 * 1424
	// Below minBlock, the frames that announce and release a block cost more than the copies that it saves.
	minBlock   = 4 << 10
	releaseLen = 8
)

// A Block is a long piece of a transfer. A frame only announces it. Its bytes lie in a slot of
// shared memory or go on a trunk's bulk lane, so a manager copies none of them, and later
// frames may overtake them.
type Block struct {
	// Name is the block's slot, or its number on a trunk.
	Name             uint64
	Transfer, Offset uint64
	Size             int
}

// Block returns what a block frame announces, and reports whether its size is allowed.
func (f *Frame) Block() (b Block, ok bool) {
	size := le.Uint32(f.Payload[24:])
	b = Block{Name: le.Uint64(f.Payload), Transfer: le.Uint64(f.Payload[8:]), Offset: le.Uint64(f.Payload[16:]), Size: int(size)}
	return b, size > 0 && size <= MaxBlock
}

// Released returns the name in a release frame.
func (f *Frame) Released() uint64 { return le.Uint64(f.Payload) }

// A Framer builds the frames that concern blocks, without allocating. Each is on loan until the next.
type Framer struct {
	frame   Frame
	payload [BlockLen]byte
}

// Block returns the frame that announces b.
func (m *Framer) Block(b Block) *Frame {
	le.PutUint64(m.payload[:], b.Name)
	le.PutUint64(m.payload[8:], b.Transfer)
	le.PutUint64(m.payload[16:], b.Offset)
	le.PutUint32(m.payload[24:], uint32(b.Size))
	m.frame = Frame{Kind: KindBlock, Payload: m.payload[:]}
	return &m.frame
}

// Release returns the frame that gives a block's memory back to its sender.
func (m *Framer) Release(name uint64) *Frame {
	le.PutUint64(m.payload[:], name)
	m.frame = Frame{Kind: KindRelease, Payload: m.payload[:releaseLen]}
	return &m.frame
}

// A Loan is the memory of a block that is being sent.
type Loan interface {
	// Return says that the memory will not be read again.
	Return()
}

// A BlockBuffer is a Loan of private memory.
type BlockBuffer [MaxBlock]byte

// The garbage collector takes back the buffers that a burst has needed.
var blockBuffers = sync.Pool{New: func() any { return new(BlockBuffer) }}

// NewBlockBuffer returns a buffer that may hold the bytes of an earlier block.
func NewBlockBuffer() *BlockBuffer { return blockBuffers.Get().(*BlockBuffer) }

// Return implements Loan.
func (b *BlockBuffer) Return() { blockBuffers.Put(b) }

// A Room says whether a connection can take a block.
type Room uint8

// The answers.
const (
	RoomNow Room = iota
	// RoomLater says that the room depends only on the stream's own path. Mux.Writable will follow.
	RoomLater
	// RoomNone says that other paths hold all the room, so the bytes must go as pieces in frames.
	RoomNone
)

// blockRoom says whether the stream can send a block. After RoomLater, it calls Channel.Resume.
func (s *stream) blockRoom() Room {
	if s.unackedBlocks == BlockWindow {
		return RoomLater
	}
	room := s.conn.BlockRoom(s.id)
	if room == RoomLater {
		s.mux.blocked.PushBack(&s.blockedNode, s)
	}
	return room
}

func (s *stream) sendBlock(transfer, offset uint64, data []byte) {
	s.mux.Release() // The records that were written before a block arrive before it.
	s.unackedBlocks++
	s.conn.SendBlock(s.id, Block{Transfer: transfer, Offset: offset, Size: len(data)}, data)
}

func (s *stream) receiveBlockAck() {
	s.unackedBlocks = max(s.unackedBlocks-1, 0)
	s.channel.Resume()
}

// takesBlocks reports whether the stream is open, and has a handler.
func (s *stream) takesBlocks() bool { return s != nil && s.open && !s.channel.Closing() }

// ackBlock tells the peer that a block has been consumed, unless that has ended the stream.
func (s *stream) ackBlock() {
	s.channel.liveness.received = true
	if s.open {
		s.send(KindBlockAck, nil, channel.Now)
	}
}

// ReceiveBlock takes a whole block, whose bytes are on loan.
func (s *Session) ReceiveBlock(id ID, b Block, data []byte) {
	if st := s.streams[id]; st.takesBlocks() {
		st.channel.land(b.Transfer, b.Offset, data)
		st.ackBlock()
	}
}

// ExpectBlock returns the sink for a block that is still to come, or nil if it is not wanted.
func (s *Session) ExpectBlock(id ID, b Block) Sink {
	st := s.streams[id]
	if !st.takesBlocks() {
		return nil
	}
	sink := s.mux.sinks.Get()
	*sink = streamSink{stream: st, block: b}
	return sink
}

// A streamSink has a block's packets opened straight into the buffer of its transfer.
type streamSink struct {
	stream *stream
	block  Block
}

func (k *streamSink) handlerLanding(offset, size int) ([]byte, channel.Landing) {
	if !k.stream.takesBlocks() {
		return nil, channel.Discard
	}
	return k.stream.channel.handler.Landing(k.block.Transfer, k.block.Offset+uint64(offset), size)
}

// Landing takes even the bytes that the handler discards, since the block ends only when all have landed.
func (k *streamSink) Landing(offset, size int) ([]byte, channel.Landing) {
	place, verdict := k.handlerLanding(offset, size)
	if verdict != channel.Discard {
		return place, verdict
	}
	m := k.stream.mux
	if m.discarded == nil {
		m.discarded = new(BlockBuffer)
	}
	return m.discarded[:size], channel.Verified
}

func (k *streamSink) Landed(offset, size int) {
	_, verdict := k.handlerLanding(offset, size)
	if verdict != channel.Discard {
		k.stream.channel.handler.Landed(k.block.Transfer, k.block.Offset+uint64(offset), size)
	}
}

func (k *streamSink) End(complete bool) {
	st := k.stream
	k.stream = nil
	st.mux.sinks.Put(k)
	if complete {
		st.ackBlock()
	}
}
