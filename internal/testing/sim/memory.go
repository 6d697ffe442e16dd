package sim

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/xnic-net/xnic/proto/msg"
)

// maxAtomics is how many additions a word can tell apart, each having its own bit.
const maxAtomics = 64

// A region is memory that is registered for one put, and perhaps a get after it.
type region struct {
	owner   *process
	memory  []byte
	handle  msg.Handle
	allowed bool
	revoked bool
	frozen  []byte // what it held when its content became final
}

// A counter is a word to which remote atomics each add a bit of their own. One that
// is applied twice carries into another's bit.
type counter struct {
	word           []byte
	handle         msg.Handle
	started        int
	sure, possible uint64
}

// margin lies on both sides of what an access may touch.
const margin = 8

// access has the process write to memory of another's, and read it back.
func (p *process) access(other *host) {
	s, owner := p.scenario, other.process
	if owner.Ended() || owner.closing {
		return
	}
	serial, size := uint64(s.random.Uint32()), p.drawSize()
	g := &region{owner: owner, memory: s.buffers.spoiled(size + 2*margin), allowed: true}
	rights, at := msg.Read|msg.Write, msg.Remote{Peer: p.PeerAt(other.addr), Offset: margin}
	switch s.random.IntN(10) {
	case 0:
		rights = msg.Read
		g.allowed = false
	case 1:
		at.Offset = pick(s, -1, 2*margin+1)
		g.allowed = false
	case 2, 3:
		owner.later(g.revoke)
	}
	g.handle, _ = owner.Messages.Register(g.memory, rights, s.random.Uint64())
	at.Handle = g.handle
	s.regions = append(s.regions, g)
	if !g.allowed {
		g.freeze()
	}
	data := s.buffers.content(serial, size)
	p.startAccess(g, p.Messages.Put(at, data), data, func(msg.Status) {
		s.tally["puts"]++
		if !g.allowed || !bytes.Equal(g.memory[margin:][:size], s.buffers.content(serial, size)) {
			s.failf("%v: a put of %d bytes has succeeded, and should not have or is not there", p.Addr, size)
		}
		g.freeze()
		p.readBack(g, at, size)
	})
}

func (p *process) readBack(g *region, at msg.Remote, size int) {
	if p.closing {
		return
	}
	buf := make([]byte, size)
	p.startAccess(g, p.Messages.Get(at, buf), buf, func(msg.Status) {
		p.scenario.tally["gets"]++
		if !bytes.Equal(buf, g.frozen[margin:][:size]) {
			p.scenario.failf("%v: a get of %d bytes is damaged", p.Addr, size)
		}
	})
}

func (g *region) freeze() {
	if g.frozen == nil {
		g.frozen = bytes.Clone(g.memory)
	}
}

func (g *region) revoke() {
	if err := g.owner.Messages.Deregister(g.handle); err != nil {
		g.owner.scenario.failf("%v: %v", g.owner.Addr, err)
	}
	g.revoked = true
	g.freeze()
}

// startAccess watches an access to g, calls then if it succeeds, and spoils its buffer.
func (p *process) startAccess(g *region, op *msg.Op, buf []byte, then func(msg.Status)) {
	var t *task
	p.sending++
	t = p.begin(op, func(status msg.Status, err error) {
		p.sending--
		switch {
		case err == nil:
			then(status)
		case errors.Is(err, msg.ErrAccess) && (!g.allowed || g.revoked || g.owner.host.unreliable):
			p.scenario.tally["refused accesses"]++
		case errors.Is(err, msg.ErrAborted) && t.canceled, errors.Is(err, msg.ErrLimit) && p.config.Limits.Sends <= fewSends:
		default:
			p.excuse("access", g.owner.host, t.canceled, err)
		}
		spoil(buf)
		p.returned = append(p.returned, buf)
	})
	p.mayCancel(t)
}

func (p *process) addRemotely(other *host) {
	s, owner := p.scenario, other.process
	c := &owner.counter
	if owner.Ended() || owner.closing || c.started == maxAtomics {
		return
	}
	if c.word == nil {
		c.word = make([]byte, 16)[:8] // allocations of this size are aligned
		c.handle, _ = owner.Messages.Register(c.word, msg.Read|msg.Write, s.random.Uint64())
	}
	bit := uint64(1) << c.started
	c.started++
	c.possible |= bit
	op := p.Messages.FetchAdd(msg.Remote{Peer: p.PeerAt(other.addr), Handle: c.handle}, bit)
	before := c.sure
	p.startAccess(&region{owner: owner, allowed: true}, op, nil, func(status msg.Status) {
		c.sure |= bit
		if status.Value&bit != 0 || status.Value&before != before {
			s.failf("%v: adding %#x found %#x, after %#x had been added", p.Addr, bit, status.Value, before)
		}
	})
}

func (s *scenario) auditMemory() {
	for _, g := range s.regions {
		if g.frozen != nil && !bytes.Equal(g.memory, g.frozen) ||
			!isSpoiled(g.memory[:margin]) || !isSpoiled(g.memory[len(g.memory)-margin:]) {
			s.failf("%v: registered memory has changed where, or when, it must not", g.owner.Addr)
		}
	}
	for _, p := range s.processes {
		if c := &p.counter; c.word != nil {
			sum := binary.NativeEndian.Uint64(c.word)
			s.tally["atomics"] += uint64(bits.OnesCount64(sum))
			if sum&c.sure != c.sure || sum&^c.possible != 0 {
				s.failf("%v: its counter is %#x, after %#x for sure and at most %#x", p.Addr, sum, c.sure, c.possible)
			}
		}
	}
}
