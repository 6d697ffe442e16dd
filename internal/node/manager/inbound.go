package manager

import (
	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/stream"
)

// No block starts to land in a client's last reservedSlots. They are for blocks that are complete, which
// therefore reach the client even if trunks that have stalled in mid-block hold all other slots.
const reservedSlots = 8

// clientSlots is the manager's account of a client's slots.
type clientSlots struct {
	memory node.SlotMemory
	// users counts the client, and the blocks that a link may still read or write in memory.
	users int

	outbound node.SlotSet // those that the client has lent
	blocks   *[node.Slots]outboundBlock

	inbound node.SlotSet // those in which a block is landing, and those in lent
	lent    node.SlotSet
	waiting fifo.Queue[*inboundBlock] // complete blocks that found no slot
}

func (s *clientSlots) unuse() {
	s.users--
	if s.users == 0 {
		s.memory.Unmap()
	}
}

// An inboundBlock is a block for a client, and its stream.Sink. It lands in a slot if one is
// free. Otherwise it lands in a buffer, so that a client that does not read stalls no trunk.
type inboundBlock struct {
	stream.Block
	relay     *relay
	peerNonce uint64 // of the stream that it is for
	place     []byte
	buffer    *stream.BlockBuffer // nil if it is in the slot Name
}

// ExpectBlock implements stream.TrunkHandler.
func (h *hop) ExpectBlock(ports stream.Ports, block stream.Block) stream.Sink {
	c, r := h.find(ports)
	if r == nil || r.hop != h {
		return nil
	}
	m := c.manager
	// The factors leave room for the blocks of an earlier stream, and for what enforceByteLimit is about to free.
	if r.blocks == 2*stream.BlockWindow || c.user.bytes > 2*m.limits.bytes {
		r.cutForExcess()
		return nil
	}
	b := m.inbound.Get()
	*b = inboundBlock{Block: block, relay: r, peerNonce: r.peerNonce}
	if c.slots.inbound.Free() > reservedSlots {
		b.takeSlot()
	} else {
		b.buffer = stream.NewBlockBuffer()
		b.place = b.buffer[:b.Size]
		m.stats.BlocksCopied++
	}
	r.blocks++
	c.slots.users++
	c.user.bytes += stream.MaxBlock
	return b
}

func (b *inboundBlock) takeSlot() {
	s := &b.relay.client.slots
	b.Name = s.inbound.Take()
	b.place = s.memory.Inbound(b.Name, b.Size)
}

// Landing lets the link open a sealed packet straight into the slot, since its tag is checked
// against the packet. A CRC may be computed from the copy, where the client could make it fail.
func (b *inboundBlock) Landing(offset, size int) ([]byte, channel.Landing) {
	if b.relay.client.tenant.trusted {
		return b.place[offset:][:size], channel.Verified
	}
	return b.place[offset:][:size], channel.Direct
}

func (b *inboundBlock) Landed(_, _ int) {}

func (b *inboundBlock) End(complete bool) {
	c := b.relay.client
	c.user.bytes -= stream.MaxBlock
	switch {
	case !complete || !b.wanted():
		b.free()
	case b.buffer == nil:
		b.lend()
	default:
		c.slots.waiting.Push(b)
		c.chargeUnread(stream.MaxBlock)
	}
	c.lendWaiting()
	c.slots.unuse()
}

func (b *inboundBlock) wanted() bool { return !b.relay.removed() && b.relay.peerNonce == b.peerNonce }

// lend hands the client a block that is complete, and in a slot.
func (b *inboundBlock) lend() {
	c := b.relay.client
	c.slots.lent.Add(b.Name)
	b.relay.unread += c.deliver(b.relay.addr, c.manager.framer.Block(b.Block))
	b.recycle()
}

// free drops a block.
func (b *inboundBlock) free() {
	if b.buffer == nil {
		b.relay.client.slots.inbound.Remove(b.Name)
	}
	b.recycle()
}

func (b *inboundBlock) recycle() {
	r := b.relay
	r.blocks--
	if b.buffer != nil {
		b.buffer.Return()
	}
	*b = inboundBlock{}
	r.client.manager.inbound.Put(b)
}

// lendWaiting copies waiting blocks to the slots that are free.
func (c *client) lendWaiting() {
	for c.slots.waiting.Len() > 0 && c.slots.inbound.Free() > 0 {
		b := c.slots.waiting.Pop()
		c.chargeUnread(-stream.MaxBlock)
		if b.wanted() {
			b.takeSlot()
			copy(b.place, b.buffer[:])
			b.lend()
		} else {
			b.free()
		}
	}
}

// receiveRelease takes a client's release frame.
func (c *client) receiveRelease(slot uint64) {
	if !c.slots.lent.Has(slot) {
		c.cutOff(errBadSlot)
		return
	}
	c.slots.lent.Remove(slot)
	c.slots.inbound.Remove(slot)
	c.lendWaiting()
}

// closeSlots is for a client that has gone. Its memory stays mapped while blocks are under way in it.
func (c *client) closeSlots() {
	for c.slots.waiting.Len() > 0 {
		c.slots.waiting.Pop().free()
	}
	c.slots.unuse()
}
