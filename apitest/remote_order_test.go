package apitest

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/xnic-net/xnic"
)

// Only messages order the target's plain reads and writes with the accesses, and the
// race detector agrees.
func TestMessagesOrderAccesses(t *testing.T) {
	eachTransport(t, func(t *T) {
		const rounds = 50
		finishers := map[string]func(*end, xnic.Request) error{
			"completed": func(a *end, r xnic.Request) error { return xnic.WaitAll(a.ctx, r) },
			"flushed":   func(a *end, _ xnic.Request) error { return a.Flush(a.ctx, a.peer) },
		}
		for name, finish := range finishers {
			for _, size := range []int{8, large} {
				t.Run(fmt.Sprint(name, "/", size), func(t *T) {
					a, b := pair(t)
					memory, buf := make([]byte, size), make([]byte, size)
					remote := a.share(b, memory, readWrite)
					target := inBackground(func() error { return checkAndInvert(b, memory, rounds) })
					for round := range byte(rounds) {
						check(t, finish(a, a.StartPut(remote, bytes.Repeat([]byte{round}, size))))
						a.send(1, "")
						a.expect(1, "")
						check(t, finish(a, a.StartGet(remote, buf)))
						wantBytes(t, buf, bytes.Repeat([]byte{^round}, size))
					}
					check(t, target())
				})
			}
		}
	})
}

func checkAndInvert(e *end, memory []byte, rounds byte) (err error) {
	for round := range rounds {
		err = errors.Join(err, errorOf(e.Recv(e.ctx, e.peer, 1, nil)))
		if bytes.Count(memory, []byte{round}) != len(memory) {
			err = errors.Join(err, fmt.Errorf("the message of round %d came before its put", round))
		}
		copy(memory, bytes.Repeat([]byte{^round}, len(memory)))
		err = errors.Join(err, e.Send(e.ctx, e.peer, 1, nil))
	}
	return err
}

// A short put would overtake a large one.
func TestFlushOrdersAccesses(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b, network := relayedPair(t, xnic.Config{})
		remote := a.share(b, make([]byte, large), readWrite)
		buf := make([]byte, large)
		network.set(dropBulk, passAll)
		first := a.StartPut(remote, pattern(large))
		if err := a.Flush(after(t, shortWait), a.peer); err == nil {
			t.Fatal("Flush has returned, and the bytes are not there")
		}
		network.restore()
		check(t, a.Flush(a.ctx, xnic.AnyPeer))
		second := a.StartPut(remote, []byte("over"))
		check(t, a.Flush(a.ctx, a.peer))
		check(t, xnic.WaitAll(a.ctx, a.StartGet(remote, buf), first, second))
		wantBytes(t, buf, append([]byte("over"), pattern(large)[4:]...))
	})
}

func TestAtomicsReturnWhatTheWordHeld(t *testing.T) {
	eachTarget(t, func(t *T, a, b *end) {
		words := []uint64{1, 10, 3}
		word := at(a.share(b, xnic.Bytes(words), readWrite), 8)
		wantEqual(t, "the first value", must(a.FetchAdd(a.ctx, word, 5)), 10)
		wantEqual(t, "the sum", a.wait(a.StartFetchAdd(word, math.MaxUint64)).Value, 15)
		wantEqual(t, "what a failed swap finds", must(a.CompareAndSwap(a.ctx, word, 15, 7)), 14)
		wantEqual(t, "what a swap finds", a.wait(a.StartCompareAndSwap(word, 14, 1<<63)).Value, 14)
		err := errorOf(a.FetchAdd(a.ctx, at(word, 4), 1))
		wantError(t, err, xnic.ErrAccess)
		wantMention(t, err, "aligned")
		check(t, b.Deregister(word.Handle))
		wantEqual(t, "the memory", [3]uint64(words), [3]uint64{1, 1 << 63, 3})
	})
}

// Every way of counting draws tickets from one word, and no ticket is drawn twice.
func TestAtomicsMixWithSyncAtomic(t *testing.T) {
	eachTransport(t, func(t *T) {
		each := t.repeats(2000)
		a, b := pair(t)
		words := make([]uint64, 1)
		word := a.share(b, xnic.Bytes(words), readWrite)
		guess := uint64(0)
		draws := []func() (uint64, error){
			func() (uint64, error) { return a.FetchAdd(a.ctx, word, 1) },
			func() (uint64, error) { return b.FetchAdd(b.ctx, xnic.Remote{Peer: b.Self(), Handle: word.Handle}, 1) },
			func() (uint64, error) { return atomic.AddUint64(&words[0], 1) - 1, b.Flush(b.ctx, b.peer) },
			func() (uint64, error) {
				for {
					found, err := a.CompareAndSwap(a.ctx, word, guess, guess+1)
					if found == guess || err != nil {
						return found, err
					}
					guess = found
				}
			},
		}
		tickets := make([]uint64, each*len(draws))
		var results []func() error
		for i, draw := range draws {
			results = append(results, inBackground(func() (err error) {
				for n := 0; n < each && err == nil; n++ {
					tickets[i*each+n], err = draw()
				}
				return err
			}))
		}
		for _, result := range results {
			check(t, result())
		}
		slices.Sort(tickets)
		for i, ticket := range tickets {
			wantEqual(t, "a ticket", ticket, uint64(i))
		}
	})
}
