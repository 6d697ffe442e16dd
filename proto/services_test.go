package proto

import (
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/call"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/socket"
	"github.com/xnic-net/xnic/proto/wire"
)

// An idleOwner does nothing by itself, as a server's owner or as anything else that the services call.
type idleOwner struct{}

func (idleOwner) Now() time.Duration { return 0 }
func (idleOwner) OnReady()           {}
func (idleOwner) OnIdle()            {}
func (idleOwner) OnDeparture(int)    {}
func (idleOwner) OnEnd(error)        {}
func (idleOwner) Wake()              {}
func (idleOwner) Cancel()            {}

// A victim has sockets and calls under way with a peer that sends what it likes.
type victim struct {
	*Stack
	peer     *msg.Peer
	listener *socket.Listener
	server   *call.Server
	sockets  []*socket.Socket
	dials    []*socket.Dial
	calls    []*call.Call
	running  []*call.Request
}

func newVictim(t *testing.T) *victim {
	stack := newStack(t)
	v := &victim{Stack: stack}
	v.peer = stack.Messages.AddPeer(&channel.Pipe{Record: stack.MaxRecord(), Room: 100_000}, "192.0.2.2:1")
	v.peer.Opened()
	v.receive(&wire.Record{Kind: wire.RecordOpen})
	v.listener, _ = stack.Sockets.Listen(idleOwner{})
	v.server, _ = stack.Calls.Serve(idleOwner{}, call.Limits{Calls: 8, Bytes: 1 << 20, Request: 100_000})
	return v
}

func (v *victim) receive(r *wire.Record) {
	b := make([]byte, r.HeadLen()+len(r.Payload))
	v.peer.Consume(b[:r.Put(b)])
}

// plausible has words that mean something in some record, so that a script gets far.
var plausible = [...]uint64{0, 1, 2, 3, 4, 8, 1 << 32, 1<<32 | 1, 1<<32 | 2, 30_000, 50_000, 300_000, 1 << 40, 1<<64 - 1, 257, 5}

var zeros [300_000]byte

// step has the peer send a record or a piece, or the program make a call.
func (v *victim) step(s []byte) {
	size := int(min(plausible[s[1]%16], uint64(len(zeros))))
	kinds := []wire.RecordKind{wire.RecordEarly, wire.RecordDone, wire.RecordAbort, wire.RecordWithdraw, wire.RecordGrant}
	for kind := wire.RecordKnock; kind <= wire.RecordCancel; kind++ {
		kinds = append(kinds, kind)
	}
	switch action := int(s[0])%(len(kinds)+8) - len(kinds); {
	case action < 0:
		r := wire.Record{Kind: kinds[action+len(kinds)]}
		r.Words = [wire.MaxWords]uint64{plausible[s[1]%16], plausible[s[1]/16], plausible[s[2]%16], plausible[s[2]/16]}
		if slices.Contains([]wire.RecordKind{wire.RecordData, wire.RecordRequest, wire.RecordReply, wire.RecordPart}, r.Kind) {
			r.Payload = zeros[:s[3]%9]
		}
		v.receive(&r)
	case action == 0:
		transfer := plausible[s[2]%16]
		if _, verdict := v.peer.Landing(transfer, 0, max(size, 1)); verdict == channel.Direct {
			v.peer.Landed(transfer, 0, max(size, 1))
		}
	case action == 1:
		v.dials = append(v.dials, v.Sockets.Dial(v.peer.Number()))
		v.collectSockets()
	case action == 2:
		if session, err := v.Calls.Session(v.peer.Number()); err == nil {
			v.calls = append(v.calls, session.Start(&call.Arguments{Method: "m", Request: zeros[:size], MaxReply: 100_000}))
		}
	case action == 3 && len(v.calls) > 0:
		v.calls[0].End(msg.ErrCanceled, new(call.Result))
		v.calls = v.calls[1:]
	case action == 4:
		if r := v.server.Next(0); r != nil {
			r.Canceler = idleOwner{}
			v.running = append(v.running, r)
		}
	case action == 5 && len(v.running) > 0:
		v.running[0].Reply(call.OK, zeros[:size], false)
		v.running = v.running[1:]
	case action == 6 && len(v.sockets) > 0:
		s := v.sockets[int(s[2])%len(v.sockets)]
		s.StartWrite(zeros[:size], false)
		_, _ = s.EndWrite()
		_, _ = s.Read(make([]byte, size))
	case action == 7 && len(v.sockets) > 0:
		v.sockets[0].Close()
		v.sockets = v.sockets[1:]
	}
}

func (v *victim) collectSockets() {
	for len(v.dials) > 0 && v.dials[0].Done() {
		if s, _ := v.dials[0].End(); s != nil {
			v.sockets = append(v.sockets, s)
		}
		v.dials = v.dials[1:]
	}
	for s, _ := v.listener.Accept(); s != nil; s, _ = v.listener.Accept() {
		v.sockets = append(v.sockets, s)
	}
}

// Whatever a peer sends, nothing panics, and nothing is held in the end.
func FuzzServices(f *testing.F) {
	f.Add([]byte{7, 1, 0, 0, 18, 0, 0, 0, 8, 1, 0, 5, 9, 0xa1, 1, 0, 17, 10, 6, 0, 23, 11, 0, 0, 12, 0x21, 0, 0})
	f.Add([]byte{13, 0x10, 0x11, 2, 21, 0, 0, 0, 22, 10, 0, 0, 19, 10, 0, 0, 14, 0x91, 6, 0, 16, 1, 0, 0, 20, 0, 0, 0})
	f.Fuzz(func(t *testing.T, script []byte) {
		v := newVictim(t)
		for s := range slices.Chunk(script[:len(script)&^3], 4) {
			v.step(s)
		}
		v.collectSockets()
		v.Messages.Shutdown()
		for _, s := range v.sockets {
			s.Close()
		}
		for _, c := range v.calls {
			c.End(msg.ErrClosed, new(call.Result))
		}
		for _, r := range v.running {
			r.Reply(call.OK, nil, false)
		}
		sockets, calls, messages := v.Sockets.Stats(), v.Calls.Stats(), v.Messages.Stats()
		if held := [...]int{sockets.Open, sockets.BufferedBytes, calls.Calling, calls.Serving, messages.Requests, messages.Sends, messages.Envelopes}; held != [7]int{} {
			t.Errorf("it still holds %v", held)
		}
	})
}
