package manager

import (
	"errors"
	"net/netip"

	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/proto/stream"
)

var errBadSlot = errors.New("it named a slot of shared memory that is not its to give")

// An outboundBlock is a block in a slot that a client has lent, and the stream.Loan of that slot.
//
// The link seals it from there. A client that changes it meanwhile changes only what its own peer
// gets, since a packet's tag is computed from the bytes in the packet.
type outboundBlock struct {
	stream.Block
	client *client
	relay  *relay
	nonce  uint64 // of the stream that sent it
}

// receiveBlock takes a client's block frame.
func (c *client) receiveBlock(to netip.AddrPort, f *stream.Frame) {
	b, ok := f.Block()
	if !ok || b.Name >= node.Slots || c.slots.outbound.Has(b.Name) {
		c.cutOff(errBadSlot)
		return
	}
	if c.slots.blocks == nil {
		c.slots.blocks = new([node.Slots]outboundBlock)
	}
	c.slots.outbound.Add(b.Name)
	c.slots.users++
	c.chargeOutbound(stream.MaxBlock)
	r := c.relayTo(to)
	block := &c.slots.blocks[b.Name]
	*block = outboundBlock{Block: b, client: c, relay: r}
	if r == nil || r.hop == nil || !r.hop.open {
		block.Return()
		return
	}
	block.nonce = r.nonce
	c.manager.stats.Relayed++
	r.hop.sendBlock(block)
}

func (b *outboundBlock) data() []byte { return b.client.slots.memory.Outbound(b.Name, b.Size) }

// Return implements stream.Loan.
func (b *outboundBlock) Return() {
	c := b.client
	b.relay = nil
	c.slots.outbound.Remove(b.Name)
	c.chargeOutbound(-stream.MaxBlock)
	if c.node.Linked() {
		c.deliver(netip.AddrPort{}, c.manager.framer.Release(b.Name))
	}
	c.slots.unuse()
}

func (h *hop) sendBlock(b *outboundBlock) {
	if h.trunk == nil {
		h.loopBack(b)
		return
	}
	h.queue.pushBlock(flowKey{port: b.client.port}, b)
	h.markBusy()
}

// loopBack copies a block from one client's slot to another's.
func (h *hop) loopBack(b *outboundBlock) {
	if sink := h.ExpectBlock(b.relay.ports(), b.Block); sink != nil {
		place, _ := sink.Landing(0, b.Size)
		copy(place, b.data())
		sink.End(true)
	}
	b.Return()
}

// transmitBlocks moves blocks from the queue to the trunk. It drops those of streams that have ended.
func (h *hop) transmitBlocks() {
	for h.queue.hasBlock() && h.trunk.TakesBlock() && h.trunk.Conn.UnsentBulk() < maxUnsentBulk {
		b := h.queue.popBlock()
		if r := b.relay; r.hop == h && r.nonce == b.nonce {
			h.trunk.SendBlock(r.ports(), b.Block, b.data(), b)
		} else {
			b.Return()
		}
	}
}
