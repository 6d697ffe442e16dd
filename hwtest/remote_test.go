package hwtest

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/xnic-net/xnic"
)

var registerMemory = newRole("registerMemory", func(a *agent, size int) (xnic.Handle, error) {
	return a.Register(xnic.Bytes(make([]uint64, (size+7)/8)), xnic.RemoteRead|xnic.RemoteWrite)
})

// countUp draws tickets from a word that starts at zero. Windows of fetch-and-adds
// alternate with lone swaps, which only a timer can recover.
var countUp = newRole("countUp", func(a *agent, word xnic.Remote) (next uint64, _ error) {
	adds := make([]xnic.Request, 100)
	tickets := make([]uint64, 100)
	for range 300 {
		for i := range adds {
			adds[i] = a.StartFetchAdd(word, 1)
		}
		for i, add := range adds {
			status, err := add.Wait(a.ctx)
			tickets[i] = status.Value
			if err != nil {
				return next, err
			}
		}
		slices.Sort(tickets)
		for _, ticket := range tickets {
			next++
			if ticket != next-1 {
				return next, fmt.Errorf("drew ticket %d in place of %d", ticket, next-1)
			}
		}
		if found, err := a.CompareAndSwap(a.ctx, word, next, next+1); err != nil || found != next {
			return next, errors.Join(fmt.Errorf("a swap found %d in place of %d", found, next), err)
		}
		next++
	}
	return next, nil
})

type copying struct {
	At    xnic.Remote
	Sizes []int
}

var putAndGet = newRole("putAndGet", func(a *agent, c copying) (none, error) {
	data, buf := make([]byte, slices.Max(c.Sizes)), make([]byte, slices.Max(c.Sizes))
	for i, size := range c.Sizes {
		fill(data[:size], uint64(i))
		if err := errors.Join(a.Put(a.ctx, c.At, data[:size]), a.Get(a.ctx, c.At, buf[:size])); err != nil {
			return none{}, err
		}
		if !intact(buf[:size], uint64(i)) {
			return none{}, fmt.Errorf("the %d bytes read are not those written", size)
		}
	}
	return none{}, nil
})

// The target makes no call throughout.
func TestRemoteMemoryUnderLoss(t *testing.T) {
	l, a, target := bridgedPair(t, overXDP, overXDP)
	sizes := slices.Repeat(mixedSizes(a), 5)
	for size := a.info.ShortLimit - 64; size <= a.info.ShortLimit+64; size++ {
		sizes = append(sizes, size)
	}
	remote := xnic.Remote{Peer: a.peer, Handle: registerMemory.must(target.process, slices.Max(sizes))}
	check(t, l.SetLoss(0.05))

	atomics := countUp.must(a.process, remote)
	wantServed := func(count uint64) {
		ours, theirs := a.stats(), target.stats()
		if theirs.Messages.AccessesServed != count || ours.Link.Resent == 0 || theirs.Link.Resent == 0 {
			t.Errorf("want %d accesses served, and resends both ways: %+v and %+v", count, ours, theirs)
		}
	}
	wantServed(atomics)
	putAndGet.must(a.process, copying{At: remote, Sizes: sizes})
	wantServed(atomics + uint64(2*len(sizes)))
	a.wantCarriedBy(xnic.DeviceXDP)
	target.wantCarriedBy(xnic.DeviceXDP)
}
