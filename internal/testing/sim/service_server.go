package sim

import (
	"bytes"
	"errors"
	"time"

	"github.com/xnic-net/xnic/proto/msg"
)

const (
	largestUpload = 200_000
	// longestStall is the most that a receive goes on after its context has ended and the bytes have stopped.
	longestStall = 5 * time.Second
)

// A responder is the server. It has workers that each loop on a blocking receive from AnyPeer.
type responder struct {
	*actor
	received int
	last     map[int]uint64 // the serial number of the last message, by peer
}

func (s *service) startServer() {
	s.server = &responder{actor: s.newActor(0), last: map[int]uint64{}}
	for range s.workers {
		s.server.receive(make([]byte, largestUpload))
	}
	s.server.checkMemory()
}

func (s *service) restartServer() {
	s.tally["server restarts"]++
	s.crashed = true
	s.server.Kill()
	s.after(s.upTo(100*time.Millisecond), s.startServer)
}

func (v *responder) checkMemory() {
	s := v.service
	stats, limits := v.Messages.Stats(), &s.config.Limits
	if overCap(&stats, limits) {
		s.failf("the server is over its limits: %+v", stats)
	}
	v.after(100*time.Millisecond, v.checkMemory)
}

func (v *responder) receive(buf []byte) {
	s := v.service
	op := v.Messages.BlockingRecv(msg.Match{Peer: msg.AnyPeer, Ignore: tagOneWay | tagCall}, buf)
	finished, expired := false, false
	v.watch(op, func(status msg.Status, err error) {
		finished = true
		switch {
		case err == nil:
			if expired {
				s.tally["finished after expiry"]++
			}
			v.handle(status, buf[:status.Len])
			v.after(s.work, func() { v.receive(buf) })
		case expired && errors.Is(err, msg.ErrCanceled):
			s.tally["expired"]++
			v.receive(buf)
		default:
			s.failf("a receive of the server has failed: %v", err)
		}
	})
	if s.expiry == 0 {
		return
	}
	// Once the clients have closed, short contexts would only cost time.
	lasts := s.expiry
	if s.network.Now > s.span {
		lasts = max(lasts, time.Second)
	}
	v.after(s.upTo(lasts), func() {
		if !finished {
			expired = true
			v.Messages.Expire(op)
			v.limitExpiry(op, &finished)
		}
	})
}

// limitExpiry checks that a receive which has expired does not wait for a peer that has stopped.
func (v *responder) limitExpiry(op *msg.Op, finished *bool) {
	if op.Done() || v.service.faulty {
		return
	}
	v.after(longestStall, func() {
		if !*finished {
			v.service.failf("a receive goes on %v after its context has ended", longestStall)
		}
	})
}

func (v *responder) handle(status msg.Status, data []byte) {
	s, serial := v.service, status.Data
	d := s.deliveries[serial]
	if d.received || !bytes.Equal(data, Content(serial, d.size)) {
		s.failf("message %d is damaged, or has come twice", serial)
	}
	// Several workers finish in any order.
	if s.workers == 1 && serial < v.last[status.Peer] {
		s.failf("message %d has come after message %d", serial, v.last[status.Peer])
	}
	d.received = true
	v.last[status.Peer] = serial
	v.received++
	if status.Tag == tagCall {
		v.tell(status.Peer, tagReply+serial, Content(serial, 8))
	}
	if d.from.stopped {
		for range 2000 {
			v.tell(status.Peer, tagNews, data)
		}
	}
}

// tell sends a message, and does not wait for it.
func (v *responder) tell(peer int, tag uint64, data []byte) {
	v.Messages.Detach(v.Messages.Send(msg.Envelope{Peer: peer, Tag: tag}, data))
}
