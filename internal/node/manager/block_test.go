package manager

import (
	"testing"

	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/proto/stream"
)

func floodWithBlocks(r *rig, faulty, partner *mock) func() {
	faulty.floodWithBlocks(partner, stream.MaxBlock)
	return func() { r.wantGoodBlocks(faulty, partner, 3) }
}

func (r *rig) wantGoodBlocks(from, to *mock, count int) {
	r.t.Helper()
	received := to.from(from.addr)
	r.until("the blocks have come", func() bool { return received.blocks >= count })
	if received.badBlocks > 0 || received.closed != 0 {
		r.t.Errorf("it has received %+v", received)
	}
}

// More blocks come than the client has slots. Their senders get their own slots back all the same.
func stopReadingBlocks(r *rig, faulty, _ *mock) func() {
	var senders []*mock
	for range node.Slots/stream.BlockWindow + 2 {
		m := r.far.client(jobKey)
		m.connect(faulty)
		senders = append(senders, m)
	}
	faulty.out.Conn.Pause(true)
	for i, m := range senders {
		for id := range stream.BlockWindow {
			m.sendBlock(faulty, byte(i*stream.BlockWindow+id), 5000)
		}
	}
	return func() {
		for _, m := range senders {
			r.until("the sender has its slots back", func() bool { return m.lent == 0 })
		}
		if s := r.near.Stats(); s.BlocksCopied == 0 || s.QueuedBytes > 2*stream.BlockWindow*stream.MaxBlock {
			r.t.Errorf("the manager has copied %d blocks, and holds %d bytes", s.BlocksCopied, s.QueuedBytes)
		}
		faulty.out.Conn.Pause(false)
		for _, m := range senders {
			r.wantGoodBlocks(m, faulty, stream.BlockWindow)
		}
	}
}

func beSentTooManyBlocks(r *rig, faulty, partner *mock) func() {
	faulty.out.Conn.Pause(true)
	partner.floodWithBlocks(faulty, 2000)
	return func() {
		r.until("the channel is cut", func() bool { return partner.from(faulty.addr).closed == stream.ReasonAbuse })
		if held := r.near.Stats().QueuedBytes; held > 2*stream.BlockWindow*stream.MaxBlock {
			r.t.Errorf("the manager holds %d bytes", held)
		}
	}
}

// The link is sealing from the client's slots and opening into them when it dies.
func dieWithinBlocks(r *rig, faulty, partner *mock) func() {
	for range stream.BlockWindow {
		faulty.sendBlock(partner, 1, stream.MaxBlock)
		partner.sendBlock(faulty, 2, stream.MaxBlock)
	}
	slots := &r.near.tenants[1].clients[faulty.addr.Port()].slots
	r.until("blocks are under way", func() bool { return slots.outbound != 0 && slots.inbound != 0 })
	faulty.die()
	return func() {
		r.until("the slots are free", func() bool { return slots.memory == nil && partner.lent == 0 })
		if received := partner.from(faulty.addr); received.closed != stream.ReasonDied || received.badBlocks > 0 {
			r.t.Errorf("the partner has received %+v", received)
		}
	}
}

func lendTwice(r *rig, faulty, partner *mock) func() {
	for range 2 {
		faulty.send(partner.addr, faulty.framer.Block(stream.Block{Size: 100}))
	}
	return func() { r.wantCutOff(faulty, partner) }
}

func releaseFreeSlot(r *rig, faulty, partner *mock) func() {
	faulty.send(partner.addr, faulty.framer.Release(0))
	return func() { r.wantCutOff(faulty, partner) }
}

func TestBlocksGoOnTheBulkLaneInEqualShares(t *testing.T) {
	r := newRig(t)
	r.near.card.rate = 16
	sizes := []int{stream.MaxBlock, stream.MaxBlock / 2}
	var from, to [2]*mock
	for i := range sizes {
		from[i], to[i] = r.pair(jobKey)
	}
	for i, size := range sizes {
		from[i].floodWithBlocks(to[i], size)
	}
	const blocks = 40
	r.wantGoodBlocks(from[0], to[0], blocks)
	if short := to[1].from(from[1].addr).blocks; short < 2*blocks-stream.BlockWindow || short > 2*blocks+stream.BlockWindow {
		t.Errorf("%d blocks have come beside %d of twice the size", short, blocks)
	}
	if sent := r.near.Stats().Link; sent.BulkSent < sent.PacketsSent*9/10 || r.far.Stats().BlocksCopied > 0 {
		t.Errorf("the link has sent %+v, and %d blocks were copied", sent, r.far.Stats().BlocksCopied)
	}
}

func TestABlockDoesNotOvertakeItsClientsFrames(t *testing.T) {
	r := newRig(t)
	near, far := r.pair(jobKey)
	const frames = 12
	for range frames {
		near.send(far.addr, records(make([]byte, stream.MaxPayload)))
	}
	near.sendBlock(far, 1, 100)
	r.wantGoodBlocks(near, far, 1)
	if received := far.from(near.addr); received.frames != frames {
		t.Errorf("the block has come after %d frames", received.frames)
	}
}

func TestBlocksPassBetweenAManagersOwnClients(t *testing.T) {
	r := newRig(t)
	a := r.near.client(jobKey)
	b := r.near.client(jobKey)
	a.connect(b)
	a.floodWithBlocks(b, stream.MaxBlock)
	r.wantGoodBlocks(a, b, 2*node.Slots)
}
