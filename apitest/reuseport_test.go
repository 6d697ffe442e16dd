//go:build linux

package apitest

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/rpc"
)

// openMember opens an endpoint on a shared address, at the network's first site. An empty address picks a port.
func openMember(t *T, addr string) *end {
	t.Helper()
	return t.site(0).open(t, xnic.Config{Addr: addr, ReusePort: true})
}

// openClient opens an endpoint at the second site, or on AF_XDP beside the one that has its only queue.
func openClient(t *T) *end {
	t.Helper()
	if t.on(afXDP) {
		return t.site(2).open(t, xnic.Config{})
	}
	return t.site(1).open(t, xnic.Config{})
}

// eachSharing leaves out the veth pair, whose one queue only one member could have. Package hwtest has several.
func eachSharing(t *testing.T, test func(t *T)) {
	eachTransport(t, func(t *T) {
		t.skipOn("the veth has one queue", afXDP)
		test(t)
	})
}

// ownerOf sends a message to a shared address, and returns the member that has got it.
func ownerOf(client *end, members ...*end) *end {
	client.t.Helper()
	check(client.t, client.Send(client.ctx, client.peer, 1, nil))
	check(client.t, client.Flush(client.ctx, client.peer))
	for _, m := range members {
		if m.Stats().Messages.Queued > 0 {
			check(m.t, errorOf(m.Recv(m.ctx, xnic.AnyPeer, 1, nil)))
			return m
		}
	}
	client.t.Fatal("no member has the message")
	return nil
}

func TestPeersSpreadOverASharedAddressAndStay(t *testing.T) {
	eachSharing(t, func(t *T) {
		first := openMember(t, "")
		addr := first.Addr()
		second := openMember(t, addr)
		owners := map[*end]*end{}
		count := map[*end]int{}
		for range 24 {
			c := openClient(t)
			c.peer = c.connect(addr)
			owners[c] = ownerOf(c, first, second)
			count[owners[c]]++
			if again := c.connect(addr); again != c.peer || c.PeerAddr(c.peer) != addr {
				t.Fatalf("the peer is %d at %s, and then %d", c.peer, c.PeerAddr(c.peer), again)
			}
		}
		// The clients of a manager share its port, and so go to the same member.
		if len(count) != 2 && !t.on(twoManagers, halfManaged) {
			t.Fatalf("the members have %v peers", count)
		}
		third := openMember(t, addr)
		first.StopAccepting()
		check(t, second.Close())
		for c, owner := range owners {
			if owner == second {
				c.fails(c.StartRecv(c.peer, 1, nil), xnic.ErrPeerClosed)
				c.peer = c.connect(addr)
				owner = third
			}
			if ownerOf(c, first, third) != owner {
				t.Fatalf("%s has moved", c.Addr())
			}
		}
		if t.on(portable) { // It gets no ICMP errors, so a closed port is only silent.
			return
		}
		third.StopAccepting()
		late := openClient(t)
		wantError(t, errorOf(late.Connect(late.ctx, addr)), xnic.ErrRefused)
	})
}

func TestASharedAddressMayLeadToAKnownPeer(t *testing.T) {
	eachSharing(t, func(t *T) {
		member, client := openMember(t, ""), openClient(t)
		member.connect(client.Addr())
		known := client.connect(member.Info().OwnAddr)
		if peer := client.connect(member.Addr()); peer != known || member.connect(member.Addr()) != member.Self() {
			t.Errorf("the peer is %d, want %d", peer, known)
		}
	})
}

func TestOnlyEndpointsThatAllSetReusePortShareAnAddress(t *testing.T) {
	outsideTable(t, "it is about opening", func(t *T) {
		for _, shared := range []bool{true, false} {
			owner := open(t, xnic.Config{Device: xnic.DeviceUDP, ReusePort: shared})
			wantError(t, openError(xnic.Config{Addr: owner.Addr(), Key: testKey, ReusePort: !shared}), syscall.EADDRINUSE)
			open(t, overUDP).connect(owner.Addr())
		}
		for _, cores := range []string{"0", "two", "-1", "100000"} {
			t.Setenv("XNIC_CORES", cores)
			wantError(t, errorOf(rpc.NewServer().Listen(xnic.Config{Key: testKey})), xnic.ErrInvalid)
		}
	})
}

func TestRestartsUnderLoadFailNoCallAndRunNoneTwice(t *testing.T) {
	eachSharing(t, func(t *T) {
		clients, restarts := t.repeats(100), 10
		var runs sync.Map
		var calls, served atomic.Uint64
		serve := func(addr string) (*rpc.Server, *end) {
			server, member := rpc.NewServer(), openMember(t, addr)
			server.Handle("once", func(_ context.Context, request, _ []byte) ([]byte, error) {
				if _, again := runs.LoadOrStore(string(request), true); again {
					t.Errorf("call %x has run twice", request)
				}
				served.Add(1)
				time.Sleep(time.Millisecond)
				return nil, nil
			})
			go func() { _ = server.Serve(member.Endpoint) }()
			return server, member
		}
		server, member := serve("")
		addr := member.Addr()
		running, stop := context.WithCancel(after(t, 2*waitLimit))
		defer stop()
		var wg sync.WaitGroup
		for range clients {
			client, ctx := rpc.NewClient(openClient(t).Endpoint, addr), after(t, 3*waitLimit)
			wg.Go(func() {
				for running.Err() == nil {
					if _, err := client.Call(ctx, "once", binary.BigEndian.AppendUint64(nil, calls.Add(1)), nil); err != nil {
						t.Error(err)
						stop()
					}
				}
			})
		}
		for range restarts {
			for member.Stats().Messages.Peers < clients*9/10 && running.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			oldServer, old := server, member
			server, member = serve(addr)
			old.StopAccepting()
			check(t, errors.Join(oldServer.Shutdown(old.ctx), old.Close()))
		}
		stop()
		wg.Wait()
		if served.Load() != calls.Load() {
			t.Errorf("of %d calls, %d have run", calls.Load(), served.Load())
		}
	})
}
