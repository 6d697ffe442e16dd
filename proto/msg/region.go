package msg

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/wire"
)

// Rights says what peers may do with a region.
type Rights uint8

// The rights.
const (
	Read Rights = 1 << iota
	Write
)

// A Handle names a region, and is the permission to use it: a number and a secret.
type Handle [16]byte

func (h Handle) split() (region, secret uint64) {
	return binary.LittleEndian.Uint64(h[:]), binary.LittleEndian.Uint64(h[8:])
}

// KeyHandle returns the handle of a region that its owner has given a key. Its number is zero.
func KeyHandle(key uint64) (h Handle) {
	binary.LittleEndian.PutUint64(h[8:], key)
	return h
}

// A region is registered memory.
type region struct {
	memory []byte
	rights Rights
	secret uint64
	users  int // transfers that are under way
}

// Register opens memory to the peers that are given the handle. secret is random.
func (e *Engine) Register(memory []byte, rights Rights, secret uint64) (h Handle, err error) {
	if err := e.mayRegister(rights); err != nil {
		return h, err
	}
	name := e.regions.Add(&region{memory: memory, rights: rights, secret: secret})
	binary.LittleEndian.PutUint64(h[:], uint64(name))
	binary.LittleEndian.PutUint64(h[8:], secret)
	return h, nil
}

// RegisterKey opens memory to the peers that know the key.
func (e *Engine) RegisterKey(key uint64, memory []byte, rights Rights) error {
	if err := e.mayRegister(rights); err != nil {
		return err
	}
	if e.keyed[key] != nil {
		return fmt.Errorf("%w: other memory is registered under the key %d", ErrInvalid, key)
	}
	if e.keyed == nil {
		e.keyed = map[uint64]*region{}
	}
	e.keyed[key] = &region{memory: memory, rights: rights}
	return nil
}

func (e *Engine) mayRegister(rights Rights) error {
	switch {
	case e.closed:
		return ErrClosed
	case rights == 0 || rights&^(Read|Write) != 0:
		return fmt.Errorf("%w: rights must be RemoteRead, RemoteWrite or both", ErrInvalid)
	}
	return nil
}

func (e *Engine) findRegion(name, secret uint64) *region {
	if name == 0 {
		return e.keyed[secret]
	}
	if g := e.regions.Get(slot.ID(name)); g != nil && g.secret == secret {
		return g
	}
	return nil
}

// Deregister takes a region back, and ends the transfers that use it.
func (e *Engine) Deregister(h Handle) error {
	name, secret := h.split()
	g := e.findRegion(name, secret)
	if g == nil {
		return fmt.Errorf("%w: the handle is not of this endpoint, or has been deregistered", ErrInvalid)
	}
	if name == 0 {
		delete(e.keyed, secret)
	} else {
		e.regions.Remove(slot.ID(name))
	}
	for p := e.known.Front(); g.users > 0; p = p.node.Next() {
		for op := p.served.Front(); op != nil; {
			next := op.node.Next()
			if op.region == g {
				p.control(wire.RecordAbort, op.message.Value.sendID, wire.ReasonRevoked)
				e.finish(op, ErrAborted)
			}
			op = next
		}
	}
	return nil
}

// permit returns the bytes that a request names, or refuses it and returns no region.
func (p *Peer) permit(r *wire.Record, length uint64, rights Rights) (*region, []byte) {
	e, offset, reason := p.engine, r.Words[3], uint64(0)
	switch g := e.findRegion(r.Words[1], r.Words[2]); {
	case e.closed:
		reason = wire.ReasonClosed
	case g == nil:
		reason = wire.ReasonNoRegion
	case g.rights&rights != rights:
		reason = wire.ReasonNoRight
	case offset > uint64(len(g.memory)) || length > uint64(len(g.memory))-offset:
		reason = wire.ReasonBounds
	default:
		e.stats.AccessesServed++
		return g, g.memory[offset:][:length]
	}
	p.control(wire.RecordAbort, r.Words[0], reason)
	return nil, nil
}

// serve starts our side of an access that takes more than one record.
func (p *Peer) serve(r *wire.Record, k kind, g *region, memory []byte) (*Op, violation) {
	e, name := p.engine, r.Words[0]
	if name == 0 || p.announcements[name] != nil || p.served.Len() == maxAccesses {
		return nil, "an access whose name is taken, or too many at once"
	}
	op, m := e.newOp(k, memory), p.newMessage(r, len(memory))
	p.openAnnouncement(m, name)
	op.peer, op.orphan, op.region, op.name, op.message = p, true, g, e.named.Add(op), m
	e.detail(m).taker = op
	g.users++
	p.served.PushBack(&op.node, op)
	return op, ""
}

func (p *Peer) onPut(r *wire.Record) violation {
	name, length := r.Words[0], r.Words[4]
	if len(r.Payload) > 0 && uint64(len(r.Payload)) != length {
		return "a put with part of its bytes"
	}
	g, memory := p.permit(r, length, Write)
	if g == nil {
		return ""
	}
	if len(r.Payload) == len(memory) {
		copy(memory, r.Payload)
		p.control(wire.RecordDone, name)
		return ""
	}
	op, fault := p.serve(r, kindWritten, g, memory)
	if op != nil {
		op.stage = landing
		p.control(wire.RecordGrant, name, uint64(op.name), length)
	}
	return fault
}

func (p *Peer) onGet(r *wire.Record) violation {
	g, memory := p.permit(r, r.Words[4], Read)
	if g == nil {
		return ""
	}
	op, fault := p.serve(r, kindRead, g, memory)
	if op != nil {
		op.stage = serving
		p.supply(op, r.Words[0])
	}
	return fault
}

// onAtomic applies a fetch-and-add or a compare-and-swap. The stream delivers each
// record once, however often it was sent.
func (p *Peer) onAtomic(r *wire.Record) {
	g, memory := p.permit(r, 8, Read|Write)
	if g == nil {
		return
	}
	address := unsafe.Pointer(&memory[0])
	switch {
	case uintptr(address)%8 != 0:
		p.control(wire.RecordAbort, r.Words[0], wire.ReasonMisaligned)
	case r.Kind == wire.RecordFetchAdd:
		p.writeResult(r.Words[0], atomic.AddUint64((*uint64)(address), r.Words[4])-r.Words[4], nil)
	default:
		p.writeResult(r.Words[0], compareAndSwap((*uint64)(address), r.Words[4], r.Words[5]), nil)
	}
}

// compareAndSwap returns what the word held at the moment that decided.
func compareAndSwap(word *uint64, old, replacement uint64) uint64 {
	for {
		if found := atomic.LoadUint64(word); found != old || atomic.CompareAndSwapUint64(word, old, replacement) {
			return found
		}
	}
}
