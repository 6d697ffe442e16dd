//go:build linux && !portable

package apitest

import (
	"errors"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

const aboutSharedMemory = "it is about shared memory itself"

var overAuto = xnic.Config{Device: xnic.DeviceAuto}

func (e *end) wantOnlySharedMemory() {
	e.t.Helper()
	if s := e.Stats(); s.Shared.Sent == 0 || s.Shared.Received == 0 || s.Device.KernelSent+s.Device.KernelReceived > 0 {
		e.t.Errorf("shared memory did not carry it all: %+v and %+v", s.Shared, s.Device)
	}
}

func TestNeighboursShareMemory(t *testing.T) {
	outsideTable(t, aboutSharedMemory, func(t *T) {
		a, b := pairWith(t, overAuto)
		for _, size := range a.classSizes() {
			transfer(a, b, size)
			transfer(b, a, size+1)
		}
		transfer(a, b, 50<<20)
		for _, e := range []*end{a, b} {
			e.wantOnlySharedMemory()
			if s := e.Stats().Messages; s.ShortReceived == 0 || s.RendezvousReceived == 0 {
				t.Errorf("not every class has come: %+v", s)
			}
		}
	})
}

func TestAnEagerMessageTakesFewFrames(t *testing.T) {
	outsideTable(t, aboutSharedMemory, func(t *T) {
		a, b := pairWith(t, overAuto)
		a.roundTrip()
		before := a.Stats()
		transfer(a, b, a.Info().EagerLimit)
		s := a.Stats()
		wantEqual(t, "eager messages", s.Messages.EagerSent-before.Messages.EagerSent, 1)
		if frames := s.Shared.Sent - before.Shared.Sent; frames > 4 {
			t.Errorf("it took %d frames", frames)
		}
	})
}

// Replies that come at once are taken by the inline poll, and those of another class are not.
func TestQuickRepliesKeepTheirOrder(t *testing.T) {
	outsideTable(t, aboutSharedMemory, func(t *T) {
		const trips = 3000
		a, b := pairWith(t, overAuto)
		sizes := []int{8, 0, a.Info().EagerLimit, 8, a.Info().EagerLimit + 1, 100, 1000}
		data := pattern(large)
		replied := inBackground(func() error {
			for trip := range trips {
				if _, err := b.Recv(b.ctx, xnic.AnyPeer, xnic.AnyTag, nil); err != nil {
					return err
				}
				first := b.StartSend(b.peer, 1, data[trip:][:sizes[trip%len(sizes)]])
				if err := errors.Join(b.Send(b.ctx, b.peer, 1, data[trip:][:1]), errorOf(first.Wait(b.ctx))); err != nil {
					return err
				}
			}
			return nil
		})
		got := make([]byte, large)
		for trip := range trips {
			a.send(uint64(trip), "")
			for _, size := range []int{sizes[trip%len(sizes)], 1} {
				status, err := a.Recv(a.ctx, a.peer, 1, got)
				check(t, err)
				wantEqual(t, "the status", status, xnic.Status{Peer: a.peer, Tag: 1, Len: size})
				wantBytes(t, got[:size], data[trip:][:size])
			}
		}
		check(t, replied())
		a.wantOnlySharedMemory()
	})
}

func TestAWildcardAddressIsANeighbour(t *testing.T) {
	outsideTable(t, aboutSharedMemory, func(t *T) {
		server := open(t, xnic.Config{Addr: ":0", Device: xnic.DeviceAuto})
		client := open(t, xnic.Config{Addr: ":0", Device: xnic.DeviceAuto})
		_, port, _ := net.SplitHostPort(server.Addr())
		client.peer = client.connect("127.0.0.1:" + port)
		client.send(1, "hello")
		from := server.expectMatch(xnic.Match{Peer: xnic.AnyPeer, Tag: 1}, "hello").Peer
		wantEqual(t, "the number of the client's address", server.connect(server.PeerAddr(from)), from)
		server.wantOnlySharedMemory()
	})
}

func TestAskingForUDPKeepsNeighboursOnIt(t *testing.T) {
	outsideTable(t, aboutSharedMemory, func(t *T) {
		a, b := open(t, overAuto), open(t, xnic.Config{Device: xnic.DeviceUDP})
		a.peer, b.peer = a.connect(b.Addr()), b.connect(a.Addr())
		transfer(a, b, large)
		if s := a.Stats(); s.Shared.Sent > 0 || s.Link.BulkSent == 0 || b.Info().WhyNoSharedMemory == "" {
			t.Errorf("%+v, %+v", s, b.Info())
		}
	})
}

func TestNeighboursThatDialAtOnceHaveOneChannel(t *testing.T) {
	outsideTable(t, aboutSharedMemory, func(t *T) {
		for range 200 {
			a, b := open(t, overAuto), open(t, overAuto)
			var both sync.WaitGroup
			var errs [2]error
			both.Go(func() { a.peer, errs[0] = a.Connect(a.ctx, b.Addr()) })
			both.Go(func() { b.peer, errs[1] = b.Connect(b.ctx, a.Addr()) })
			both.Wait()
			check(t, errors.Join(errs[:]...))
			transfer(a, b, 10)
			a.wantOnlySharedMemory()
			wantEqual(t, "the number of peers", a.Stats().Messages.Peers+b.Stats().Shared.Peers, 2)
			check(t, errors.Join(a.Close(), b.Close()))
		}
	})
}

func TestANeighbourIsRefusedForTheSameReasonsAsOnTheNetwork(t *testing.T) {
	outsideTable(t, aboutSharedMemory, func(t *T) {
		server := open(t, xnic.Config{Device: xnic.DeviceAuto, MaxPeers: 1})
		refusal := func(config xnic.Config) error {
			config.Device = xnic.DeviceAuto
			return errorOf(open(t, config).Connect(server.ctx, server.Addr()))
		}
		wantError(t, refusal(xnic.Config{Key: xnic.NewKey()}), xnic.ErrWrongKey)
		wantMention(t, refusal(xnic.Config{Protection: xnic.Trusted}), "same Protection")
		check(t, refusal(xnic.Config{}))
		wantMention(t, refusal(xnic.Config{}), "MaxPeers")
	})
}

// A ring that has been idle for a second is no longer polled.
func TestAnIdleNeighbourIsStillHeard(t *testing.T) {
	t.Parallel()
	outsideTable(t, aboutSharedMemory, func(t *T) {
		a, b := pairWith(t, overAuto)
		recv := b.StartRecv(b.peer, 1, nil)
		polled := inBackground(func() error {
			for b.ctx.Err() == nil {
				if _, done, err := recv.Test(); done {
					return err
				}
				time.Sleep(100 * time.Microsecond)
			}
			return b.ctx.Err()
		})
		time.Sleep(1300 * time.Millisecond)
		a.send(1, "")
		check(t, polled())
		transfer(b, a, large)
	})
}
