package sim

import (
	"errors"
	"time"

	"github.com/xnic-net/xnic/proto/msg"
)

// checkFlushed checks that a flush has outlasted the sends that came before it.
func (p *process) checkFlushed(peer, before int) {
	for _, l := range p.scenario.entries[:before] {
		if l.from == p && l.envelope.Peer == peer && l.send.op != nil {
			p.scenario.failf("%v: a flush has passed message %d", p.Addr, l.envelope.Data)
		}
	}
}

// resends reports whether a process has bytes that a living peer has yet to acknowledge.
func (p *process) resends() bool { return !p.Ended() && !p.knowsUnreliable() && p.Link.Buffers() > 0 }

// auditAtRest checks, when all has been sent and received, that nothing is held.
func (s *scenario) auditAtRest() {
	promised, held, reliable := 0, 0, true
	for _, p := range s.processes {
		reliable = reliable && !p.host.unreliable
		if p.Ended() {
			continue
		}
		p.returnLoans()
		stats := p.Messages.Stats()
		promised += stats.PromisedBytes
		held += stats.CreditBytes
		// What a dead peer left half sent stays until that is noticed.
		if stats.Sends != 0 || !p.knowsUnreliable() && stats.Queued+stats.Envelopes+stats.UnexpectedBytes+p.Link.Buffers() != 0 {
			s.failf("%v at rest holds %d buffers and %+v", p.Addr, p.Link.Buffers(), stats)
		}
	}
	if reliable && promised != held {
		s.failf("receivers have promised %d bytes of credit, and senders hold %d", promised, held)
	}
}

// auditInFlight checks that congestion control has been told the fate of every byte. It allows for keep-alive pings.
func (s *scenario) auditInFlight() {
	for _, p := range s.processes {
		if p.Ended() || p.knowsUnreliable() {
			continue
		}
		empty := s.network.RunUntil(s.network.Now+time.Second, func() bool { return p.Link.InFlight() == 0 })
		if !empty {
			s.failf("%v at rest has %d bytes in flight", p.Addr, p.Link.InFlight())
		}
	}
}

func (p *process) knowsUnreliable() bool {
	for peer := 0; p.hostOf(peer) != nil; peer++ {
		if p.hostOf(peer).unreliable {
			return true
		}
	}
	return false
}

// audit checks the ledger when every process has ended.
func (s *scenario) audit() {
	for _, p := range s.processes {
		p.audit()
	}
	for _, l := range s.entries {
		s.auditEntry(l)
	}
	s.auditMemory()
	for _, port := range s.network.Bottlenecks {
		s.tally["queue drops"] += uint64(port.Dropped)
		s.tally["queue marks"] += uint64(port.Marked)
	}
}

func (p *process) audit() {
	s := p.scenario
	p.collect()
	p.returnLoans()
	for _, buf := range p.returned {
		if !isSpoiled(buf) {
			s.failf("%v: a buffer was written after its access had finished", p.Addr)
		}
	}
	for _, r := range p.receives {
		if r.task.op == nil && !isSpoiled(r.buf) {
			s.failf("%v: a buffer was written after its receive had finished", p.Addr)
		}
		if r.entry != nil && !r.mayBeReposted() {
			s.auditOrder(r)
		}
	}
	stats, link := p.Messages.Stats(), p.Link.Stats
	for name, n := range map[string]uint64{
		"short": stats.ShortReceived, "eager": stats.EagerReceived, "rendezvous": stats.RendezvousReceived,
		"sent in place": stats.SentInPlace, "received in place": stats.ReceivedInPlace,
		"steered": link.Steered, "shrunk": link.Shrunk, "kernel fallbacks": link.Detours, "migrations": link.Migrations,
		"prefetched": stats.Prefetched, "buffered": stats.Buffered, "unpaid": stats.Unpaid, "early": stats.EarlyReceived,
		"demoted": stats.Demoted, "revoked": stats.Revoked, "resent": link.Resent, "forged": link.Forged, "repeated": link.Repeated,
		"paced": link.Paced, "late": link.Late, "ECN suspended": link.ECNSuspended,
	} {
		s.tally[name] += n
	}
	if !p.closing || !p.Finished() {
		return // it was killed
	}
	left := stats.Requests + stats.Sends + stats.Queued + stats.Envelopes + stats.UnexpectedBytes + stats.PromisedBytes + stats.Buffers + p.Held
	if left+p.Link.Buffers()+p.ExtraPorts != 0 {
		s.failf("%v has closed, and holds %d buffers and %+v", p.Addr, p.Link.Buffers(), stats)
	}
	if err := p.Messages.Undelivered(); err != nil && !p.host.unreliable {
		s.failf("%v had flushed, and its close says: %v", p.Addr, err)
	}
}

// auditOrder checks that a receive did not pass over an earlier message that fitted.
func (s *scenario) auditOrder(r *receipt) {
	got := r.entry
	for _, l := range s.entries[:got.envelope.Data] {
		sameWay := l.from == got.from && l.envelope.Peer == got.envelope.Peer
		if !sameWay || !l.sent || !fits(r.want, r.want.Peer, l.envelope) || l.from.warned[l.to] || l.from.host.unreliable {
			continue
		}
		if l.receipt != nil && (r.mayHaveYielded() || r.by.mayHavePutBack(l, r)) {
			continue
		}
		// A receive that was pending when its process ended has not told what it matched.
		if l.receipt == nil && !l.to.unreliable || l.receipt != nil && l.receipt.order > r.order {
			s.failf("%v: message %d has overtaken message %d", r.by.Addr, got.envelope.Data, l.envelope.Data)
		}
	}
}

// mayHaveYielded reports whether a stalled peer may have had a blocking call posted afresh,
// behind receives that were started later.
func (r *receipt) mayHaveYielded() bool {
	return r.blocking && r.want.Peer == msg.AnyPeer && r.by.hasRepostedAny()
}

func (p *process) hasRepostedAny() bool {
	stats := p.Messages.Stats()
	return stats.Revoked+stats.Prefetched > 0
}

// mayHavePutBack reports whether a receive that was given up may have held an entry while later was posted.
func (p *process) mayHavePutBack(l *entry, later *receipt) bool {
	for _, r := range p.receives[:later.order] {
		if (r.task.canceled || r.task.expired) && r.entry == nil && fits(r.want, r.want.Peer, l.envelope) {
			return true
		}
	}
	return false
}

func (s *scenario) auditEntry(l *entry) {
	arrived := l.receipt != nil && l.receipt.whole
	// A sender vouches for its completed sends if it has closed, and was told nothing.
	vouched := l.sent && l.from.closing && l.from.Finished() && !l.from.warned[l.to] && l.from.Messages.Undelivered() == nil
	switch serial := l.envelope.Data; {
	case arrived && errors.Is(l.failure, msg.ErrNotSent):
		s.failf("message %d arrived, and its sender was told: %v", serial, l.failure)
	case l.to.unreliable || l.envelope.Space == callSpace:
	case l.sent && (l.envelope.Confirm || l.envelope.Synchronous) && !arrived: // whatever has become of its sender
		s.failf("message %d from %v was confirmed, and never arrived", serial, l.from.Addr)
	case l.sent && !arrived && !l.from.host.unreliable: // whatever its sender was told later
		s.failf("message %d of %d bytes from %v was lost, though its send had completed and both ends lived", serial, l.size, l.from.Addr)
	case vouched && !arrived:
		s.failf("message %d of %d bytes from %v was lost without a word", serial, l.size, l.from.Addr)
	case errors.Is(l.failure, msg.ErrAborted) && !l.send.canceled && (l.receipt == nil || !l.receipt.task.canceled):
		s.failf("message %d was aborted by neither side", serial)
	}
}
