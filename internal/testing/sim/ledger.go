package sim

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/xnic-net/xnic/proto/msg"
)

// An entry is a message, and what both ends were told of it. Its serial number
// travels as the side data, and decides its content.
type entry struct {
	envelope msg.Envelope
	size     int
	from     *process
	to       *host
	send     *task
	sent     bool // the send has succeeded
	failure  error
	receipt  *receipt // of the receive that matched it
}

// A receipt is a receive or a claim, and its outcome.
type receipt struct {
	want     msg.Match
	by       *process
	order    int
	task     *task
	buf      []byte
	entry    *entry
	blocking bool // it may be posted afresh, behind later ones
	whole    bool // the entry arrived, as far as the buffer allowed
}

// spoiled fills the buffers that the program has been given back.
const spoiled = 0xa5

func spoil(b []byte) {
	if len(b) > 0 {
		b[0] = spoiled
		for n := 1; n < len(b); n *= 2 {
			copy(b[n:], b[:n])
		}
	}
}

func isSpoiled(b []byte) bool { return bytes.Count(b, []byte{spoiled}) == len(b) }

// Content returns size bytes that differ for each serial number and place.
func Content(serial uint64, size int) []byte {
	b := make([]byte, size)
	fillContent(b, serial)
	return b
}

func fillContent(b []byte, serial uint64) {
	const golden = 0x9e3779b97f4a7c15
	next := serial<<32 + 1
	for ; len(b) >= 8; b = b[8:] {
		binary.LittleEndian.PutUint64(b, next*golden)
		next += 8
	}
	var last [8]byte
	binary.LittleEndian.PutUint64(last[:], next*golden)
	copy(b, last[:])
}

// drawSize favours the sizes around the boundaries of the classes.
func (p *process) drawSize() int {
	s := p.scenario
	switch n := s.random.IntN(100); {
	case n < 50:
		return s.random.IntN(pick(s, 2, 64, 600))
	case n < 75:
		return max(0, pick(s, p.ShortLimit(), p.config.Limits.Eager)+s.random.IntN(5)-2)
	case n < 99:
		return s.random.IntN(12_000)
	}
	return s.random.IntN(pick(s, 100_000, 500_000))
}

func (p *process) send(to *host, tag uint64, space uint32) *task {
	s := p.scenario
	serial := uint64(len(s.entries))
	l := &entry{envelope: msg.Envelope{Peer: p.PeerAt(to.addr), Tag: tag, Space: space, Data: serial}, size: p.drawSize(), from: p, to: to}
	l.envelope.Confirm = s.network.chance(0.15)
	l.envelope.Synchronous = s.asProvider && s.network.chance(0.1)
	l.envelope.More = serial%3 != 0
	s.entries = append(s.entries, l)
	data := s.buffers.content(serial, l.size)
	p.sending++
	l.send = p.begin(p.startSend(l.envelope, data), func(_ msg.Status, err error) {
		p.sending--
		spoil(data)
		if err == nil && l.envelope.Confirm {
			s.tally["confirmed"]++
		}
		l.sent = err == nil
		l.failure = err
		switch {
		case err == nil, errors.Is(err, msg.ErrAborted): // the audit finds who aborted
		case errors.Is(err, msg.ErrLimit) && (l.size > smallMessage || p.config.Limits.Sends <= fewSends):
			s.tally["limits"]++
		default:
			p.excuse("send", to, l.send.canceled, err)
		}
	})
	return l.send
}

func (p *process) newReceipt(want msg.Match) *receipt {
	r := &receipt{want: want, by: p, order: len(p.receives)}
	p.receives = append(p.receives, r)
	return r
}

func (r *receipt) newBuffer(size int) []byte {
	r.buf = r.by.scenario.buffers.spoiled(size)
	return r.buf
}

func (p *process) receive(want msg.Match) *task {
	r := p.newReceipt(want)
	r.task = p.begin(p.Messages.Recv(want, r.newBuffer(pick(p.scenario, 40_000, 13_000, p.drawSize()))), r.finish)
	return r.task
}

// receiveUntilExpiry is a blocking call, on a goroutine of its own, whose context ends at some moment.
func (p *process) receiveUntilExpiry(want msg.Match) {
	r := p.newReceipt(want)
	r.blocking = true
	r.task = p.begin(p.Messages.BlockingRecv(want, r.newBuffer(pick(p.scenario, 40_000, 500_000))), r.finish)
	p.later(func() {
		if r.task.op != nil {
			r.task.expired = true
			p.Messages.Expire(r.task.op)
			p.collect()
		}
	})
}

func (p *process) claim(want msg.Match) *task {
	r := p.newReceipt(want)
	r.task = p.begin(p.Messages.Claim(want), func(status msg.Status, err error) {
		if err != nil {
			p.excuse("claim", p.hostOf(want.Peer), r.task.canceled, err)
			return
		}
		r.match(status)
		r.task = p.begin(p.Messages.RecvClaimed(status.Claim, r.newBuffer(status.Len)), r.finish)
	})
	return r.task
}

func (p *process) probe(want msg.Match) {
	p.begin(p.Messages.Probe(want), func(status msg.Status, err error) {
		if err != nil {
			p.excuse("probe", p.hostOf(want.Peer), false, err)
		} else {
			p.identify(want, status)
		}
	})
}

// call posts a receive for one reply, has the reply sent, and gives up on it at some
// moment. Nothing else receives in that space, so a reply that leaks stays queued.
func (p *process) call(other *host) {
	s, server := p.scenario, other.process
	if server.Ended() || p.host.unreliable {
		return
	}
	tag := s.random.Uint64N(1 << 62)
	t := p.receive(msg.Match{Peer: msg.AnyPeer, Tag: tag, Space: callSpace})
	r := p.receives[len(p.receives)-1]
	server.later(func() { server.send(p.host, tag, callSpace) })
	p.later(func() {
		p.collect()
		if t.op != nil {
			s.tally["abandoned"]++
			p.Messages.Abandon(t.op)
			t.op = nil
			spoil(r.buf)
		}
	})
}

func fits(want msg.Match, peer int, to msg.Envelope) bool {
	return (want.Peer == msg.AnyPeer || want.Peer == peer) && want.Space == to.Space &&
		(want.Tag == msg.AnyTag || (want.Tag^to.Tag)&^want.Ignore == 0)
}

// identify returns the entry that a status describes, and checks the description.
func (p *process) identify(want msg.Match, status msg.Status) *entry {
	s := p.scenario
	l := s.entries[status.Data]
	if l.to != p.host || status.Tag != l.envelope.Tag || status.Space != l.envelope.Space || status.Len != l.size ||
		p.hostOf(status.Peer) != l.from.host || !fits(want, status.Peer, l.envelope) {
		s.failf("%v asked for %+v and got %+v, which was sent as %+v with %d bytes", p.Addr, want, status, l.envelope, l.size)
	}
	if earlier := p.senders[status.Peer]; earlier != nil && earlier != l.from {
		s.failf("%v has given the number %d to two processes", p.Addr, status.Peer)
	}
	p.senders[status.Peer] = l.from
	return l
}

func (r *receipt) match(status msg.Status) {
	l := r.by.identify(r.want, status)
	if l.receipt != nil && l.receipt != r {
		r.by.scenario.failf("%v got message %d twice", r.by.Addr, status.Data)
	}
	r.entry = l
	l.receipt = r
}

func (r *receipt) finish(status msg.Status, err error) {
	p := r.by
	defer spoil(r.buf)
	switch {
	case err == nil || errors.Is(err, msg.ErrTruncated):
		r.match(status)
		r.whole = true
		r.checkContent(err != nil)
	case errors.Is(err, msg.ErrAborted):
		r.match(status)
		p.scenario.tally["aborted"]++
		if !r.task.canceled && !r.entry.send.canceled {
			p.scenario.failf("%v: message %d was aborted by neither side", p.Addr, status.Data)
		}
	default:
		p.excuse("receive", p.hostOf(r.peer(status)), r.task.canceled || r.task.expired, err)
		if r.entry == nil && status.Len > 0 {
			r.match(status) // it was cut short after the match
		}
	}
}

// peer returns whose departure may fail the receive: nobody's if it is from AnyPeer,
// unless it reads a claimed message.
func (r *receipt) peer(status msg.Status) int {
	if r.entry != nil {
		return status.Peer
	}
	return r.want.Peer
}

// mayBeReposted reports whether a peer may have left while it was filling the buffer.
func (r *receipt) mayBeReposted() bool { return r.want.Peer == msg.AnyPeer && r.by.knowsUnreliable() }

func (r *receipt) checkContent(truncated bool) {
	l, s := r.entry, r.by.scenario
	n := min(l.size, len(r.buf))
	if !bytes.Equal(r.buf[:n], s.buffers.content(l.envelope.Data, n)) || !isSpoiled(r.buf[n:]) && !r.mayBeReposted() &&
		(r.want.Peer != msg.AnyPeer || !r.by.hasRepostedAny()) {
		s.failf("%v: message %d of %d bytes is damaged", r.by.Addr, l.envelope.Data, l.size)
	}
	if truncated != (n < l.size) {
		s.failf("%v: %d bytes in a buffer of %d, and truncated is %v", r.by.Addr, l.size, len(r.buf), truncated)
	}
	s.tally["bytes checked"] += uint64(n)
	if truncated {
		s.tally["truncated"]++
	}
}
