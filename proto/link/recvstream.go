package link

import (
	"cmp"
	"slices"
)

// Early arrivals are stashed, up to connStash segments of stashSegments in all. The
// next bytes in order need no room, so a full stash only slows a stream down.
const (
	connStash     = 12288
	stashSegments = 16384
)

// A recvStream puts the ordered lane back in order. The sender may cut it anywhere,
// and differently each time, as it must if the path's MTU shrinks.
type recvStream struct {
	next     uint64
	consumer interface{ Consume([]byte) int } // nil once the bytes are to be dropped
	stash    []*segment                       // by offset
	partial  []byte                           // the start of a record
}

// receive takes data, or reports that it has no room for it.
func (in *recvStream) receive(p *segmentPool, offset uint64, data []byte) bool {
	if offset > in.next {
		return in.keep(p, offset, data)
	}
	in.deliver(offset, data)
	done := 0
	for ; done < len(in.stash) && in.stash[done].offset <= in.next; done++ {
		in.deliver(in.stash[done].offset, in.stash[done].data)
	}
	if done > 0 {
		in.discard(p, done)
	}
	return true
}

func (in *recvStream) keep(p *segmentPool, offset uint64, data []byte) bool {
	i, found := slices.BinarySearchFunc(in.stash, offset, func(g *segment, offset uint64) int {
		return cmp.Compare(g.offset, offset)
	})
	if found && len(in.stash[i].data) >= len(data) {
		return true
	}
	if offset+uint64(len(data)) > in.next+streamWindow || len(in.stash) == connStash || p.stashed == stashSegments {
		return false
	}
	in.stash = slices.Insert(in.stash, i, p.stash(offset, data))
	return true
}

// deliver hands the consumer what is new in data, which starts no later than next.
func (in *recvStream) deliver(offset uint64, data []byte) {
	end := offset + uint64(len(data))
	if end <= in.next {
		return
	}
	data = data[in.next-offset:]
	in.next = end
	if in.consumer == nil {
		return
	}
	if len(in.partial) > 0 {
		in.partial = append(in.partial, data...)
		data = in.partial
	}
	rest := data[in.consumer.Consume(data):]
	if len(rest) > 0 || len(in.partial) > 0 {
		in.partial = append(in.partial[:0], rest...)
	}
}

// discard frees the first n segments of the stash.
func (in *recvStream) discard(p *segmentPool, n int) {
	for _, g := range in.stash[:n] {
		p.unstash(g)
	}
	in.stash = slices.Delete(in.stash, 0, n)
}

// trim frees the buffers that hold nothing.
func (in *recvStream) trim() {
	if len(in.partial) == 0 {
		in.partial = nil
	}
	if len(in.stash) == 0 {
		in.stash = nil
	}
}

func (in *recvStream) detach() { in.consumer = nil }

func (in *recvStream) clear(p *segmentPool) {
	in.discard(p, len(in.stash))
	in.partial = nil
}
