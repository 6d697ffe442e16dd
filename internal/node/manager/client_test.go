package manager

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/proto/stream"
	"github.com/xnic-net/xnic/ring"
)

// A misdeed starts to misbehave, and returns what checks the outcome.
type misdeed func(r *rig, culprit, partner *mock) (outcome func())

var misdeeds = map[string]misdeed{
	"stops reading":          stopReading,
	"is sent too much":       beSentTooMuch,
	"floods":                 floodPartner,
	"floods vacant ports":    floodVacantPorts,
	"floods the socket":      floodSocket,
	"dies within a frame":    dieWithinAFrame,
	"writes junk":            writeJunk,
	"writes a frame too big": writeOversize,
}

// The bystanders share the culprit's user, key and connection, which is the worst case.
func TestAClientThatMisbehavesDelaysNoOther(t *testing.T) {
	// A round trip may wait, each way, for what a connection is given ahead and one turn.
	const worstWait = 2 * (feedBytes + 2*stream.MaxPayload + turnBytes)
	for name, misbehave := range misdeeds {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			a, b := r.pair(jobKey)
			culprit, partner := r.pair(jobKey)
			outcome := misbehave(r, culprit, partner)
			packets := func() uint64 {
				near, far := &r.near.tenants[1].link.Stats, &r.far.tenants[1].link.Stats
				return max(near.PacketsSent-near.Resent-near.AcksSent, far.PacketsSent-far.Resent-far.AcksSent)
			}
			var worst uint64
			for i := range 100 {
				text, before := fmt.Append(nil, i), packets()
				for _, way := range [][2]*mock{{a, b}, {b, a}} {
					way[0].send(way[1].addr, records(text))
					r.until("a bystander hears", func() bool { return bytes.Equal(way[1].from(way[0].addr).last, text) })
				}
				worst = max(worst, (packets()-before)*mtu)
			}
			t.Logf("a round trip waited for at most %d bytes", worst)
			if heard := a.from(b.addr); worst > worstWait || heard.frames != 100 || heard.closed != 0 {
				t.Errorf("want at most %d; it has heard %+v", worstWait, heard)
			}
			outcome()
		})
	}
}

func stopReading(r *rig, culprit, partner *mock) func() {
	const frames = stream.Window / (stream.FrameCost + 8)
	culprit.out.Conn.Pause(true)
	for range frames {
		partner.send(culprit.addr, records(make([]byte, 8)))
	}
	return func() {
		r.until("the manager holds most of the window", func() bool { return r.near.Stats().QueuedBytes > stream.Window*3/4 })
		culprit.out.Conn.Pause(false)
		r.until("nothing was lost", func() bool { return culprit.from(partner.addr).frames == frames })
	}
}

func beSentTooMuch(r *rig, culprit, partner *mock) func() {
	culprit.out.Conn.Pause(true)
	partner.floodWith(culprit, 4000)
	return func() {
		r.until("the channel is cut", func() bool { return partner.from(culprit.addr).closed == stream.ReasonAbuse })
		if held := r.near.Stats().QueuedBytes; held > 2*stream.Window+stream.MaxPayload {
			r.t.Errorf("the manager holds %d bytes", held)
		}
	}
}

func floodPartner(r *rig, culprit, partner *mock) func() {
	heap := liveHeap()
	culprit.floodWith(partner, stream.MaxPayload)
	r.until("the manager holds all that it will", func() bool { return r.near.Stats().QueuedBytes > clientBytes })
	return func() {
		if growth := liveHeap() - heap; growth > clientBytes*3/2 {
			r.t.Errorf("the heap has grown by %d bytes", growth)
		}
		if held := r.near.Stats().QueuedBytes; held > clientBytes+2*stream.MaxPayload || partner.from(culprit.addr).frames == 0 {
			r.t.Errorf("the manager holds %d bytes, and %+v has come", held, partner.from(culprit.addr))
		}
	}
}

func liveHeap() int {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return int(memory.HeapAlloc)
}

// The refusals go the other way, which is the narrower.
func floodVacantPorts(r *rig, culprit, partner *mock) func() {
	vacant := netip.AddrPortFrom(partner.addr.Addr(), 9999)
	r.near.card.rate, r.far.card.rate = 8, 1
	culprit.flood(func() { culprit.send(vacant, stream.OpenFrame(1, 0)) })
	for range 3000 {
		r.step()
	}
	return func() {
		if held := r.far.Stats().QueuedBytes; held > 4*fairBytes || culprit.from(vacant).closed != stream.ReasonNobody {
			r.t.Errorf("the far manager holds %d bytes, and %+v has come", held, culprit.from(vacant))
		}
	}
}

func floodSocket(r *rig, culprit, _ *mock) func() {
	for range 500 {
		socket, err := shm.Connect(r.near.socket)
		check(r.t, err)
		unix.Close(socket)
	}
	r.always(func() {
		for err := error(nil); err == nil; {
			err = shm.Send(culprit.socket, []byte{1}, -1)
		}
	})
	return func() { r.near.client(otherKey) }
}

func dieWithinAFrame(r *rig, culprit, partner *mock) func() {
	culprit.send(partner.addr, records([]byte("whole")))
	copy(culprit.out.Conn.Reserve(1000, false), "half")
	culprit.die()
	return func() {
		heard := partner.from(culprit.addr)
		r.until("the partner knows", func() bool { return heard.closed == stream.ReasonDied })
		if heard.frames != 1 || string(heard.last) != "whole" {
			r.t.Errorf("it has heard %+v", heard)
		}
	}
}

func writeJunk(r *rig, culprit, partner *mock) func() {
	culprit.out.Conn.Pause(true)
	_, _ = rand.NewChaCha8([32]byte{}).Read(culprit.memory) // it never fails
	// The manager meets the junk when it next needs room.
	for range 2 * ring.FrameSlots {
		partner.send(culprit.addr, records(nil))
	}
	return func() { r.wantCutOff(culprit, partner) }
}

func writeOversize(r *rig, culprit, partner *mock) func() {
	culprit.send(partner.addr, records(make([]byte, stream.MaxPayload+1)))
	return func() { r.wantCutOff(culprit, partner) }
}

func (r *rig) wantCutOff(culprit, partner *mock) {
	r.until("the culprit is cut off", func() bool { return culprit.down != nil && partner.from(culprit.addr).closed == stream.ReasonDied })
	if s := r.near.Stats(); s.CutOff != 1 || partner.from(culprit.addr).frames > 0 {
		r.t.Errorf("%d are cut off, and the partner has heard %+v", s.CutOff, partner.from(culprit.addr))
	}
}

func TestAManagerThatStopsRelaysLastWords(t *testing.T) {
	r := newRig(t)
	near, far := r.pair(jobKey)
	near.send(far.addr, records([]byte("bye")))
	near.die()
	r.near.dismissClients()
	heard := far.from(near.addr)
	if r.until("the peer knows", func() bool { return heard.closed != 0 }); string(heard.last) != "bye" {
		t.Errorf("it has heard %+v", heard)
	}
}

func TestADialThatAClientLeavesUnansweredFindsNobody(t *testing.T) {
	r := newRig(t)
	near, far := r.pair(jobKey)
	far.die()
	r.until("the dial has failed", func() bool { return near.from(far.addr).closed != 0 })
	if why := near.from(far.addr).closed; why != stream.ReasonNobody {
		t.Errorf("the reason is %d, and must be that of a dial a moment later", why)
	}
}
