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

// A fault starts to misbehave, and returns what checks the outcome.
type fault func(r *rig, faulty, partner *mock) (outcome func())

var faults = map[string]fault{
	"stops reading":           stopReading,
	"is sent too much":        beSentTooMuch,
	"floods":                  floodPartner,
	"floods vacant ports":     floodVacantPorts,
	"floods the socket":       floodSocket,
	"dies within a frame":     dieWithinAFrame,
	"floods with blocks":      floodWithBlocks,
	"stops reading blocks":    stopReadingBlocks,
	"is sent too many blocks": beSentTooManyBlocks,
	"dies within blocks":      dieWithinBlocks,
	"lends a slot twice":      lendTwice,
	"releases a free slot":    releaseFreeSlot,
	"writes junk":             writeJunk,
	"writes a frame too big":  writeOversize,
}

// The bystanders share the faulty client's user, key and connection, which is the worst case.
func TestAClientThatMisbehavesDelaysNoOther(t *testing.T) {
	// A round trip may wait, each way, for what a connection is given ahead and one turn.
	const worstWait = 2 * (maxUnsent + 2*stream.MaxPayload + quantum)
	for name, misbehave := range faults {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			a, b := r.pair(jobKey)
			faulty, partner := r.pair(jobKey)
			outcome := misbehave(r, faulty, partner)
			packets := func() uint64 {
				near := &r.near.tenants[1].link.Stats
				far := &r.far.tenants[1].link.Stats
				return max(near.PacketsSent-near.Resent-near.AcksSent, far.PacketsSent-far.Resent-far.AcksSent)
			}
			var worst uint64
			for i := range 100 {
				text := fmt.Append(nil, i)
				before := packets()
				for _, way := range [][2]*mock{{a, b}, {b, a}} {
					way[0].send(way[1].addr, records(text))
					r.until("a bystander receives", func() bool { return bytes.Equal(way[1].from(way[0].addr).last, text) })
				}
				worst = max(worst, (packets()-before)*mtu)
			}
			t.Logf("a round trip waited for at most %d bytes", worst)
			if received := a.from(b.addr); worst > worstWait || received.frames != 100 || received.closed != 0 {
				t.Errorf("want at most %d; it has received %+v", worstWait, received)
			}
			outcome()
		})
	}
}

func stopReading(r *rig, faulty, partner *mock) func() {
	const frames = stream.Window / (stream.FrameCost + 8)
	faulty.out.Conn.Pause(true)
	for range frames {
		partner.send(faulty.addr, records(make([]byte, 8)))
	}
	return func() {
		r.until("the manager holds most of the window", func() bool { return r.near.Stats().QueuedBytes > stream.Window*3/4 })
		faulty.out.Conn.Pause(false)
		r.until("nothing was lost", func() bool { return faulty.from(partner.addr).frames == frames })
	}
}

func beSentTooMuch(r *rig, faulty, partner *mock) func() {
	faulty.out.Conn.Pause(true)
	partner.floodWith(faulty, 4000)
	return func() {
		r.until("the channel is cut", func() bool { return partner.from(faulty.addr).closed == stream.ReasonAbuse })
		if held := r.near.Stats().QueuedBytes; held > 2*stream.Window+stream.MaxPayload {
			r.t.Errorf("the manager holds %d bytes", held)
		}
	}
}

func floodPartner(r *rig, faulty, partner *mock) func() {
	heap := liveHeap()
	faulty.floodWith(partner, stream.MaxPayload)
	r.until("the manager holds all that it will", func() bool { return r.near.Stats().QueuedBytes > clientBytes })
	return func() {
		if growth := liveHeap() - heap; growth > clientBytes*3/2 {
			r.t.Errorf("the heap has grown by %d bytes", growth)
		}
		if held := r.near.Stats().QueuedBytes; held > clientBytes+2*stream.MaxPayload || partner.from(faulty.addr).frames == 0 {
			r.t.Errorf("the manager holds %d bytes, and %+v has come", held, partner.from(faulty.addr))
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
func floodVacantPorts(r *rig, faulty, partner *mock) func() {
	vacant := netip.AddrPortFrom(partner.addr.Addr(), 9999)
	r.near.card.rate = 8
	r.far.card.rate = 1
	faulty.flood(func() { faulty.send(vacant, stream.OpenFrame(1, 0)) })
	for range 3000 {
		r.step()
	}
	return func() {
		if held := r.far.Stats().QueuedBytes; held > 4*fairBytes || faulty.from(vacant).closed != stream.ReasonNobody {
			r.t.Errorf("the far manager holds %d bytes, and %+v has come", held, faulty.from(vacant))
		}
	}
}

func floodSocket(r *rig, faulty, _ *mock) func() {
	for range 500 {
		socket, err := shm.Connect(r.near.socket)
		check(r.t, err)
		unix.Close(socket)
	}
	r.always(func() {
		for err := error(nil); err == nil; {
			err = shm.Send(faulty.socket, []byte{1}, -1)
		}
	})
	return func() { r.near.client(otherKey) }
}

func dieWithinAFrame(r *rig, faulty, partner *mock) func() {
	faulty.send(partner.addr, records([]byte("whole")))
	copy(faulty.out.Conn.Reserve(1000, false), "half")
	faulty.die()
	return func() {
		received := partner.from(faulty.addr)
		r.until("the partner knows", func() bool { return received.closed == stream.ReasonDied })
		if received.frames != 1 || string(received.last) != "whole" {
			r.t.Errorf("it has received %+v", received)
		}
	}
}

func writeJunk(r *rig, faulty, partner *mock) func() {
	faulty.out.Conn.Pause(true)
	_, _ = rand.NewChaCha8([32]byte{}).Read(faulty.memory) // it never fails
	// The manager meets the junk when it next needs room.
	for range 2 * ring.FrameSlots {
		partner.send(faulty.addr, records(nil))
	}
	return func() { r.wantCutOff(faulty, partner) }
}

func writeOversize(r *rig, faulty, partner *mock) func() {
	faulty.send(partner.addr, records(make([]byte, stream.MaxPayload+1)))
	return func() { r.wantCutOff(faulty, partner) }
}

func (r *rig) wantCutOff(faulty, partner *mock) {
	r.until("the faulty client is cut off", func() bool {
		return faulty.down != nil && partner.from(faulty.addr).closed == stream.ReasonDied
	})
	if s := r.near.Stats(); s.CutOff != 1 || partner.from(faulty.addr).frames > 0 {
		r.t.Errorf("%d are cut off, and the partner has received %+v", s.CutOff, partner.from(faulty.addr))
	}
}

func TestAManagerThatStopsRelaysTheLastFrames(t *testing.T) {
	r := newRig(t)
	near, far := r.pair(jobKey)
	near.send(far.addr, records([]byte("bye")))
	near.die()
	r.near.removeClients()
	received := far.from(near.addr)
	r.until("the peer knows", func() bool { return received.closed != 0 })
	if string(received.last) != "bye" {
		t.Errorf("it has received %+v", received)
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
