package apitest

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/xnic-net/xnic"
)

const readWrite = xnic.RemoteRead | xnic.RemoteWrite

// share registers memory at target, and hands the handle to e in a message.
func (e *end) share(target *end, memory []byte, rights xnic.Rights) xnic.Remote {
	e.t.Helper()
	handle, err := target.Register(memory, rights)
	check(e.t, err)
	remote := xnic.Remote{Peer: e.peer}
	check(e.t, xnic.WaitAll(e.ctx, target.StartSend(target.peer, 0, handle[:]), e.StartRecv(e.peer, 0, remote.Handle[:])))
	return remote
}

func at(r xnic.Remote, offset int) xnic.Remote {
	r.Offset = offset
	return r
}

// selfPair is an end that is its own peer.
func selfPair(t *T) (a, b *end) {
	a = open(t, xnic.Config{})
	a.peer = a.Self()
	return a, a
}

// eachTarget runs test on each transport, between two ends and within one.
func eachTarget(t *testing.T, test func(t *T, a, b *end)) {
	eachTransport(t, func(t *T) {
		for name, newPair := range map[string]func(*T) (a, b *end){"peer": pair, "self": selfPair} {
			t.Run(name, func(t *T) {
				a, b := newPair(t)
				test(t, a, b)
				a.wantNothingHeld()
				b.wantNothingHeld()
			})
		}
	})
}

// accessSizes has every size near the end of a packet, whatever the headers take.
func accessSizes(info xnic.Info) []int {
	sizes := []int{0, 1, 8, 2 * info.ShortLimit, info.EagerLimit, info.EagerLimit + 1, large, 4 << 20}
	for size := info.ShortLimit - 64; size <= info.ShortLimit+64; size++ {
		sizes = append(sizes, size)
	}
	return sizes
}

func TestPutAndGetMoveExactlyTheirBytes(t *testing.T) {
	eachTarget(t, func(t *T, a, b *end) {
		const margin = 3
		sizes := accessSizes(a.Info())
		for _, size := range sizes {
			memory := make([]byte, size+2*margin)
			data := pattern(size)
			buf := make([]byte, size)
			remote := at(a.share(b, memory, readWrite), margin)
			check(t, a.Put(a.ctx, remote, data))
			check(t, a.Get(a.ctx, remote, buf))
			check(t, b.Deregister(remote.Handle))
			wantBytes(t, buf, data)
			wantBytes(t, memory, append(append(make([]byte, margin), data...), make([]byte, margin)...))
		}
		wantEqual(t, "the count of accesses served", int(b.Stats().Messages.AccessesServed), 2*len(sizes))
	})
}

func TestMemoryUnderAKey(t *testing.T) {
	eachTarget(t, func(t *T, a, b *end) {
		memory := make([]byte, 8)
		data := pattern(8)
		remote := a.share(b, make([]byte, 8), readWrite)
		remote.Handle = xnic.KeyHandle(0)
		check(t, b.RegisterKey(0, memory, xnic.RemoteWrite))
		wantError(t, b.RegisterKey(0, data, readWrite), xnic.ErrInvalid)
		check(t, a.Put(a.ctx, remote, data))
		wantError(t, a.Get(a.ctx, remote, make([]byte, 8)), xnic.ErrAccess)
		check(t, b.Deregister(remote.Handle))
		wantError(t, a.Put(a.ctx, remote, make([]byte, 8)), xnic.ErrAccess)
		wantBytes(t, memory, data)
		check(t, b.RegisterKey(0, memory, readWrite))
	})
}

// accesses has each operation on the eight bytes or more at a place.
var accesses = map[string]struct {
	size  int
	needs xnic.Rights
	start func(e *end, r xnic.Remote, buf []byte) xnic.Request
}{
	"short Put": {8, xnic.RemoteWrite, (*end).StartPut},
	"large Put": {large, xnic.RemoteWrite, (*end).StartPut},
	"short Get": {8, xnic.RemoteRead, (*end).StartGet},
	"large Get": {large, xnic.RemoteRead, (*end).StartGet},
	"FetchAdd":  {8, readWrite, func(e *end, r xnic.Remote, _ []byte) xnic.Request { return e.StartFetchAdd(r, 1) }},
	"CompareAndSwap": {8, readWrite, func(e *end, r xnic.Remote, _ []byte) xnic.Request {
		return e.StartCompareAndSwap(r, 0, 1)
	}},
}

// forbiddenPlaces returns places in memory that an access of its size may not touch,
// under a phrase of the error that it gets.
func forbiddenPlaces(a, b *end, memory []byte, needs xnic.Rights) map[string][]xnic.Remote {
	good, gone := a.share(b, memory, readWrite), a.share(b, memory, readWrite)
	check(a.t, b.Deregister(gone.Handle))
	places := map[string][]xnic.Remote{
		"outside": {at(good, 8), at(good, -8), at(good, len(memory)), at(good, math.MaxInt), at(good, math.MinInt)},
		"handle":  {gone, {Peer: a.peer}},
	}
	for i := range good.Handle {
		guess := good
		guess.Handle[i] ^= 1
		places["handle"] = append(places["handle"], guess)
	}
	for _, rights := range []xnic.Rights{xnic.RemoteRead, xnic.RemoteWrite} {
		if place := a.share(b, memory, rights); rights != needs {
			places["right"] = append(places["right"], place)
		}
	}
	return places
}

func TestRefusedAccessChangesNoByte(t *testing.T) {
	eachTarget(t, func(t *T, a, b *end) {
		for _, access := range accesses {
			memory := xnic.Bytes(make([]uint64, access.size/8))
			buf := pattern(access.size)
			for phrase, places := range forbiddenPlaces(a, b, memory, access.needs) {
				for _, place := range places {
					err := xnic.WaitAll(a.ctx, access.start(a, place, buf))
					wantError(t, err, xnic.ErrAccess)
					wantMention(t, err, phrase)
				}
			}
			wantBytes(t, memory, make([]byte, access.size))
			wantBytes(t, buf, pattern(access.size))
			a.wait(access.start(a, a.share(b, memory, access.needs), buf))
		}
	})
}

func TestBadRegistration(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		wantError(t, errorOf(b.Register(pattern(8), 0)), xnic.ErrInvalid)
		wantError(t, errorOf(b.Register(pattern(8), ^readWrite)), xnic.ErrInvalid)
		remote := a.share(b, nil, readWrite)
		wantError(t, a.Put(a.ctx, remote, pattern(1)), xnic.ErrAccess)
		wantError(t, a.Deregister(remote.Handle), xnic.ErrInvalid)
		check(t, b.Deregister(remote.Handle))
		wantError(t, b.Deregister(remote.Handle), xnic.ErrInvalid)
		wantError(t, a.Put(a.ctx, xnic.Remote{Peer: xnic.AnyPeer}, nil), xnic.ErrUnknownPeer)
		wantError(t, a.Get(a.ctx, xnic.Remote{Peer: 99}, nil), xnic.ErrUnknownPeer)
		check(t, b.Close())
		wantError(t, errorOf(b.Register(pattern(8), readWrite)), xnic.ErrClosed)
		wantError(t, a.Get(a.ctx, remote, nil), xnic.ErrPeerClosed)
	})
}

func TestAccessesDoNotAllocate(t *testing.T) {
	eachTransport(t, func(t *T) {
		for name, access := range accesses {
			t.Run(name, func(t *T) {
				a, b := pair(t)
				remote := a.share(b, xnic.Bytes(make([]uint64, access.size/8)), readWrite)
				buf := pattern(access.size)
				wantNoAllocation(t, func() error { return errorOf(access.start(a, remote, buf).Wait(a.ctx)) })
			})
		}
		t.Run("blocking", func(t *T) {
			a, b := pair(t)
			r := a.share(b, xnic.Bytes(make([]uint64, 1)), readWrite)
			buf := pattern(8)
			wantNoAllocation(t, func() error {
				return errors.Join(a.Put(a.ctx, r, buf), a.Get(a.ctx, r, buf), errorOf(a.FetchAdd(a.ctx, r, 1)),
					errorOf(a.CompareAndSwap(a.ctx, r, 0, 1)))
			})
		})
	})
}

// stallAccess returns a large access whose payload the network drops.
func stallAccess(t *T, name string, memory, buf []byte) (a, b *end, network *relay, remote xnic.Remote, r xnic.Request) {
	a, b, network = relayedPair(t, xnic.Config{})
	remote = a.share(b, memory, readWrite)
	network.set(dropBulk, dropBulk)
	r = accesses[name].start(a, remote, buf)
	eventually(t, "the payload is on its way", func() bool { return a.Stats().Link.BulkSent+b.Stats().Link.BulkSent > 0 })
	return a, b, network, remote, r
}

func TestAccessEndedInMidTransferTouchesNothingMore(t *testing.T) {
	eachTransport(t, func(t *T) {
		endings := map[string]struct {
			end  func(b *end, remote xnic.Remote, r xnic.Request)
			want error
		}{
			"Deregister": {func(b *end, remote xnic.Remote, _ xnic.Request) {
				check(b.t, b.Deregister(remote.Handle))
			}, xnic.ErrAccess},
			"Cancel": {func(_ *end, _ xnic.Remote, r xnic.Request) { r.Cancel() }, xnic.ErrAborted},
			"Close":  {func(b *end, _ xnic.Remote, _ xnic.Request) { check(b.t, b.Close()) }, xnic.ErrPeerClosed},
		}
		for _, name := range []string{"large Put", "large Get"} {
			for how, ending := range endings {
				t.Run(fmt.Sprint(name, "/", how), func(t *T) {
					memory := bytes.Repeat([]byte{1}, large)
					buf := pattern(large)
					a, b, network, remote, r := stallAccess(t, name, memory, buf)
					ending.end(b, remote, r)
					a.fails(r, ending.want)
					if how != "Close" {
						check(t, a.Flush(a.ctx, a.peer))
						network.restore()
						transfer(a, b, large)
						transfer(b, a, large)
					}
					a.wantNothingHeld()
					b.wantNothingHeld()
					wantBytes(t, memory, bytes.Repeat([]byte{1}, large))
					wantBytes(t, buf, pattern(large))
				})
			}
		}
	})
}

func TestCanceledAccessesMakeWayForOthers(t *testing.T) {
	eachTransport(t, func(t *T) {
		for name, access := range accesses {
			t.Run(name, func(t *T) {
				a, b, network := relayedPair(t, xnic.Config{})
				remote := a.share(b, xnic.Bytes(make([]uint64, access.size/8)), readWrite)
				buf := pattern(access.size)
				network.set(dropBulk, dropAll)
				requests := make([]xnic.Request, 3000)
				for i := range requests {
					requests[i] = access.start(a, remote, buf)
				}
				for _, r := range requests[:len(requests)-1] {
					r.Abandon()
				}
				network.restore()
				a.wait(requests[len(requests)-1])
				check(t, a.Flush(a.ctx, a.peer))
				a.wantNothingHeld()
				b.wantNothingHeld()
			})
		}
	})
}
