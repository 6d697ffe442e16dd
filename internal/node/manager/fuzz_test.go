package manager

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/proto/stream"
)

func FuzzRequests(f *testing.F) {
	inquiry := fmt.Appendf(nil, `{"version":%d,"addr":"192.0.2.1"}`, node.Version)
	f.Add(inquiry, []byte(`{"port":1,"key":"AQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=","peer_timeout_ns":-1}`))
	f.Add(inquiry, []byte(`{"port":1,"key":"AQ=="}`))
	f.Add([]byte("null"), []byte{})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		r := newRig(t)
		socket, err := shm.Connect(r.near.socket)
		check(t, err)
		defer unix.Close(socket)
		answer, memory := r.near.request(socket, first[:min(len(first), 1<<13)])
		if memory >= 0 {
			t.Error("an inquiry has brought memory")
		}
		if answer.Refusal == "" {
			answer, memory = r.near.request(socket, second[:min(len(second), 1<<13)])
		}
		if memory >= 0 {
			unix.Close(memory)
		}
		if enrolled := answer.Refusal == ""; enrolled != (memory >= 0) || enrolled != (r.near.Stats().Clients == 1) {
			t.Errorf("the answer is %+v, with the descriptor %d", answer, memory)
		}
	})
}

// FuzzFrames has four clients of a job write any frames, and another job carry on.
// Each order is a client, a destination, a kind, two nonces and a size or reason.
func FuzzFrames(f *testing.F) {
	f.Add([]byte{0, 2, 5, 1, 0, 0, 2, 0, 5, 2, 1, 0, 0, 2, 1, 0, 0, 200, 2, 0, 6, 2, 1, 1})
	f.Add([]byte{0, 0, 5, 1, 0, 0, 0, 1, 5, 1, 1, 0, 1, 4, 5, 0, 0, 0, 1, 5, 5, 1, 0, 0, 1, 6, 5, 1, 0, 0, 0, 0, 7, 0, 0, 0})
	f.Add([]byte{224, 2, 5, 1, 0, 0, 226, 0, 5, 2, 1, 0, 224, 2, 7, 3, 0, 9, 0, 2, 7, 4, 0, 200, 0, 2, 6, 1, 2, 1, 2, 0, 8, 0, 0, 0})
	f.Fuzz(func(t *testing.T, orders []byte) {
		r := newRig(t)
		a, b := r.pair(otherKey)
		clients := []*mock{r.near.client(jobKey), r.near.client(jobKey), r.far.client(jobKey), r.far.client(jobKey)}
		places := []netip.AddrPort{clients[0].addr, clients[1].addr, clients[2].addr, clients[3].addr}
		places = append(places, r.near.card.addr, r.far.card.addr, a.addr, b.addr)
		for o := range slices.Chunk(orders[:min(len(orders)/6, 200)*6], 6) {
			frame := &stream.Frame{Kind: stream.Kind(o[2] % 11)}
			switch frame.Kind {
			case stream.KindOpen:
				frame = stream.OpenFrame(uint64(o[3]%3), uint64(o[4]%3))
			case stream.KindClose:
				frame = stream.CloseFrame(uint64(o[3]%3), uint64(o[4]%3), stream.Reason(o[5]), "")
			case stream.KindBlock:
				frame = new(stream.Framer).Block(stream.Block{Name: uint64(o[3]), Size: int(o[5]) * 600})
			case stream.KindRelease:
				frame = new(stream.Framer).Release(uint64(o[3]))
			default:
				frame.Payload = bytes.Repeat(o[3:4], int(o[5])*64)
			}
			clients[o[0]%4].send(places[o[1]%8], frame)
			r.near.dialAt = 0
			r.far.dialAt = 0
			for range o[0] >> 5 {
				r.step()
			}
		}
		r.sendLast(a, b)
		if len(a.received) > 0 || len(b.received) > 1 || b.from(a.addr).frames != 1 {
			t.Errorf("the other job has received %v and %v", a.received, b.received)
		}
	})
}
