package apitest

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/rpc"
	"github.com/xnic-net/xnic/xnet"
)

func (e *end) setKeys(keys ...[]byte) {
	e.t.Helper()
	check(e.t, e.SetKeys(keys...))
}

func (e *end) wantKey(peer int, key []byte) {
	e.t.Helper()
	id, ok := e.PeerKeyID(peer)
	if !ok || id != xnic.KeyIDOf(key) {
		e.t.Errorf("peer %d has the key %v (%v), want %v", peer, id, ok, xnic.KeyIDOf(key))
	}
}

// greet connects to a server, and returns the server's number for e.
func (e *end) greet(server *end) int {
	e.t.Helper()
	e.peer = e.connect(server.Addr())
	e.send(1, "hello")
	return server.expectMatch(xnic.Match{Peer: xnic.AnyPeer, Tag: 1}, "hello").Peer
}

func TestAServerTellsItsClientsApartByTheirKeys(t *testing.T) {
	eachTransport(t, func(t *T) {
		keys := [][]byte{xnic.NewKey(), xnic.NewKey(), xnic.NewKey()}
		server := open(t, xnic.Config{Key: keys[0], ExtraKeys: keys[1:]})
		for _, key := range keys {
			client := open(t, xnic.Config{Key: key})
			number := client.greet(server)
			server.wantKey(number, key)
			client.wantKey(client.peer, key)
			wantEqual(t, "the peer at the client's address", server.connect(client.Addr()), number)
		}
		server.wantKey(server.Self(), keys[0])
		stranger := open(t, xnic.Config{})
		wantError(t, errorOf(stranger.Connect(stranger.ctx, server.Addr())), xnic.ErrWrongKey)
		if id, ok := server.PeerKeyID(must(server.AddPeer(server.ctx, stranger.Addr()))); ok {
			t.Errorf("a peer without a connection has the key %v", id)
		}
	})
}

func TestRemovingAKeyEndsOnlyItsConnections(t *testing.T) {
	eachTransport(t, func(t *T) {
		removed := xnic.NewKey()
		server := open(t, xnic.Config{ExtraKeys: [][]byte{removed}})
		leaves, stays := open(t, xnic.Config{Key: removed}), open(t, xnic.Config{})
		leaver := leaves.greet(server)
		server.peer = stays.greet(server)
		leaves.send(2, "unread")
		check(t, leaves.Flush(leaves.ctx, leaves.peer))
		near, far := server.StartRecv(leaver, 3, nil), leaves.StartRecv(leaves.peer, 3, nil)

		server.setKeys(testKey)
		server.fails(near, xnic.ErrPeerClosed, xnic.ErrKeyRemoved)
		leaves.fails(far, xnic.ErrPeerClosed, xnic.ErrKeyRemoved)
		wantMention(t, leaves.Send(leaves.ctx, leaves.peer, 1, nil), "removed", xnic.KeyIDOf(removed).String())
		server.expectMatch(xnic.Match{Peer: leaver, Tag: 2}, "unread")
		transfer(server, stays, 100_000)
		// A manager keeps a key for a moment after its last client, and until then finds nobody on the port.
		wantError(t, errorOf(leaves.Connect(leaves.ctx, server.Addr())), xnic.ErrPeerLost)

		server.setKeys(testKey, removed)
		server.wantKey(leaves.greet(server), removed)
	})
}

func TestBadKeysChangeNothing(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		key := xnic.NewKey()
		var many [][]byte
		for range xnic.MaxKeys + 1 {
			many = append(many, xnic.NewKey())
		}
		for cause, keys := range map[string][][]byte{
			"0 keys":                     nil,
			"17 keys":                    many,
			"key 2 has 31 bytes":         {key, key[1:]},
			"key 1 has 0 bytes":          {nil},
			"key 3 is the same as key 1": {key, testKey, bytes.Clone(key)},
		} {
			err := a.SetKeys(keys...)
			wantError(t, err, xnic.ErrInvalid)
			wantMention(t, err, cause)
		}
		transfer(a, b, 8)
		wantEqual(t, "the peer at the address", a.connect(b.Addr()), a.peer)
		wantError(t, errorOf(t.nextSite().tryOpen(xnic.Config{ExtraKeys: [][]byte{testKey}})), xnic.ErrInvalid)

		a.setKeys(append([][]byte{testKey}, many[2:]...)...)
		transfer(a, b, 8)
		check(t, a.Close())
		wantError(t, a.SetKeys(key), xnic.ErrClosed)
	})
}

func TestOpenTakesAllTheKeysOfAFile(t *testing.T) {
	outsideTable(t, "it sets a variable", func(t *T) {
		second := xnic.NewKey()
		t.Setenv("XNIC_KEY_FILE", keyFile(t, xnic.FormatKey(testKey)+"\n"+xnic.FormatKey(second)))
		server := open(t, xnic.Config{Key: []byte{}})
		server.wantKey(open(t, xnic.Config{Key: second}).greet(server), second)
		other := open(t, xnic.Config{})
		other.wantKey(server.greet(other), testKey)
	})
}

func TestAJobKeepsItsKey(t *testing.T) {
	outsideTable(t, "no message is sent", func(t *T) {
		jobs, errs := newLauncher(t, 1).join(func(int) xnic.Config { return xnic.Config{} })
		check(t, errs[0])
		wantError(t, jobs[0].SetKeys(testKey), xnic.ErrInvalid)
		_, errs = newLauncher(t, 1).join(func(int) xnic.Config { return xnic.Config{ExtraKeys: [][]byte{testKey}} })
		wantMention(t, errs[0], "ExtraKeys")
	})
}

func TestSimultaneousDialsWithDifferentKeysSucceed(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := open(t, xnic.Config{}), open(t, xnic.Config{})
		for range 10 {
			first, second := xnic.NewKey(), xnic.NewKey()
			a.setKeys(first, second)
			b.setKeys(second, first)
			other := inBackground(func() error { return errorOf(b.Connect(b.ctx, a.Addr())) })
			a.connect(b.Addr())
			check(t, other())
		}
	})
}

func TestBothEndsLeaveAConnectionWhoseKeyItsDialerHasDemoted(t *testing.T) {
	eachTransport(t, func(t *T) {
		next := xnic.NewKey()
		a := open(t, xnic.Config{ExtraKeys: [][]byte{next}})
		b := open(t, xnic.Config{Key: next, ExtraKeys: [][]byte{testKey}})
		b.peer = a.greet(b)
		a.setKeys(next, testKey)
		transfer(a, b, 8) // It still works, and b has heard by now.
		b.wantKey(b.connect(a.Addr()), next)
		a.wantKey(a.connect(b.Addr()), next)
	})
}

func TestAnEndKeepsAConnectionWhoseKeyItWouldDialWith(t *testing.T) {
	eachTransport(t, func(t *T) {
		next := xnic.NewKey()
		a := open(t, xnic.Config{ExtraKeys: [][]byte{next}})
		b := open(t, xnic.Config{ExtraKeys: [][]byte{next}})
		b.peer = a.greet(b)
		a.setKeys(next, testKey)
		transfer(a, b, 8) // b has heard by now.
		wantEqual(t, "the peer of the end that has not changed yet", b.connect(a.Addr()), b.peer)
		a.setKeys(testKey, next)
		wantEqual(t, "the peer of the end that has changed back", a.connect(b.Addr()), a.peer)
		transfer(a, b, 8)
	})
}

func TestASocketLastsAsLongAsItsKey(t *testing.T) {
	eachSocketTest(t, func(s *socketTest) {
		next := xnic.NewKey()
		wantWorks := func(key []byte, from, to *xnet.Conn) {
			s.Helper()
			check(s, errorOf(from.Write([]byte{1})))
			check(s, errorOf(to.Read(make([]byte, 1))))
			wantEqual(s, "the keys", [2]xnic.KeyID{from.KeyID(), to.KeyID()}, [2]xnic.KeyID{xnic.KeyIDOf(key), xnic.KeyIDOf(key)})
		}
		oldDialed, oldAccepted := s.connect()
		s.server.setKeys(testKey, next)
		s.client.setKeys(next, testKey)
		dialed, accepted := s.connect()
		wantWorks(testKey, oldDialed, oldAccepted)
		s.server.setKeys(next)
		wantError(s, errorOf(oldDialed.Read(make([]byte, 1))), xnic.ErrKeyRemoved)
		wantWorks(next, dialed, accepted)
	})
}

// A keyCaller calls without a pause, and notes the key under which its last call was served.
type keyCaller struct {
	calls atomic.Int64
	key   atomic.Value
}

func (c *keyCaller) run(ctx context.Context, client *rpc.Client, request []byte, stop *atomic.Bool) error {
	for !stop.Load() {
		reply, err := client.Call(ctx, "key", request, nil)
		if err != nil {
			return err
		}
		c.key.Store(xnic.KeyID(reply))
		c.calls.Add(1)
	}
	return nil
}

// Every endpoint serves and calls, so each connection carries calls in both directions.
func TestKeysRotateUnderLoadWithNoFailedCall(t *testing.T) {
	eachTransport(t, func(t *T) { rotateUnderLoad(t, open(t, xnic.Config{}), open(t, xnic.Config{}), open(t, xnic.Config{})) })
}

func rotateUnderLoad(t *T, ends ...*end) {
	const callersPerPair, rotations = 8, 2
	var runs atomic.Int64
	server := rpc.NewServer()
	server.Handle("key", func(ctx context.Context, _, reply []byte) ([]byte, error) {
		runs.Add(1)
		id := rpc.CallerKeyID(ctx)
		return append(reply, id[:]...), nil
	})
	for _, e := range ends {
		go func() { _ = server.Serve(e.Endpoint) }() // It returns when the endpoint closes.
	}
	var callers []*keyCaller
	var running sync.WaitGroup
	var stop atomic.Bool
	finish := func() {
		stop.Store(true)
		running.Wait()
	}
	defer finish()
	for _, from := range ends {
		for _, to := range ends {
			if from.Addr() == to.Addr() {
				continue
			}
			client := rpc.NewClient(from.Endpoint, to.Addr())
			for i := range callersPerPair {
				c := new(keyCaller)
				callers = append(callers, c)
				running.Go(func() {
					if err := c.run(from.ctx, client, make([]byte, 1<<(2*i+2)), &stop); err != nil {
						t.Errorf("a call has failed: %v", err)
					}
				})
			}
		}
	}
	// step gives each endpoint some keys, and waits until every caller has had an answer under the first.
	step := func(keys ...[]byte) {
		for _, e := range ends {
			e.setKeys(keys...)
		}
		before := make([]int64, len(callers))
		for i, c := range callers {
			before[i] = c.calls.Load()
		}
		for i, c := range callers {
			eventually(t, "each caller uses the first key", func() bool {
				return t.Failed() || c.calls.Load() > before[i]+1 && c.key.Load() == xnic.KeyIDOf(keys[0])
			})
		}
	}
	old := testKey
	step(old)
	for range rotations {
		next := xnic.NewKey()
		step(old, next)
		step(next, old)
		step(next)
		old = next
	}
	finish()
	var calls int64
	for _, c := range callers {
		calls += c.calls.Load()
	}
	wantEqual(t, "the runs of the handler", runs.Load(), calls)
}
