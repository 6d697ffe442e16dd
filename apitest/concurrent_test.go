package apitest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

// A method moves data into buf between two ends, under a tag of its own.
type method func(from, to *end, tag uint64, data, buf []byte) error

var methods = map[string]method{
	"blocking": func(from, to *end, tag uint64, data, buf []byte) error {
		sent := inBackground(func() error { return from.Send(from.ctx, from.peer, tag, data) })
		return errors.Join(errorOf(to.Recv(to.ctx, xnic.AnyPeer, tag, buf)), sent())
	},
	"flush": func(from, to *end, tag uint64, data, buf []byte) error {
		send := from.StartSend(from.peer, tag, data)
		recv := to.StartRecv(to.peer, tag, buf)
		return errors.Join(from.Flush(from.ctx, xnic.AnyPeer), xnic.WaitAll(to.ctx, recv, send))
	},
	"probe and claim": func(from, to *end, tag uint64, data, buf []byte) error {
		send := from.StartSend(from.peer, tag, data)
		match := xnic.Match{Peer: to.peer, Tag: tag}
		probeErr := xnic.WaitAll(to.ctx, to.StartProbe(match))
		_, status, err := xnic.WaitAny(to.ctx, to.StartClaim(match))
		return errors.Join(probeErr, err, xnic.WaitAll(to.ctx, to.StartRecvClaimed(status.Claim, buf), send))
	},
	"test and deadlines": func(from, to *end, tag uint64, data, buf []byte) error {
		send := from.StartSendTo(xnic.Envelope{Peer: from.peer, Tag: tag, Space: 1}, data)
		recv := to.StartRecvMatch(xnic.Match{Peer: to.peer, Tag: tag | 1<<63, Ignore: 1 << 63, Space: 1}, buf)
		_, done, err := recv.Test()
		for !done && to.ctx.Err() == nil {
			_, err = recv.WaitUntil(time.Now().Add(20 * time.Microsecond))
			done = !errors.Is(err, context.DeadlineExceeded)
		}
		return errors.Join(err, xnic.WaitAll(from.ctx, send))
	},
	"cancel and abandon": func(from, to *end, tag uint64, data, buf []byte) error {
		canceled := to.StartRecv(to.peer, tag, buf)
		go canceled.Cancel()
		if _, err := canceled.Wait(to.ctx); !errors.Is(err, xnic.ErrCanceled) {
			return errors.Join(errors.New("the receive was not canceled"), err)
		}
		to.StartRecv(to.peer, tag, buf).Abandon()
		return xnic.WaitAll(to.ctx, from.StartSend(from.peer, tag, data[1:]), from.StartSend(from.peer, tag, data),
			to.StartRecv(to.peer, tag, buf))
	},
	"to self": func(from, _ *end, tag uint64, data, buf []byte) error {
		return xnic.WaitAll(from.ctx, from.StartSend(from.Self(), tag, data), from.StartRecv(from.Self(), tag, buf))
	},
	"beside other peers": func(from, to *end, tag uint64, data, buf []byte) error {
		send := from.StartSend(from.peer, tag, data)
		recv := to.StartRecv(to.peer, tag, buf)
		third, err := to.t.nextSite().tryOpen(xnic.Config{})
		if err != nil {
			return err
		}
		defer third.Close()
		number, err := to.Connect(to.ctx, third.Addr())
		if to.PeerAddr(number) != third.Addr() || to.Stats().Messages.Peers < 2 {
			return errors.Join(errors.New("the third endpoint is unknown"), err)
		}
		return errors.Join(to.Evict(number), xnic.WaitAll(to.ctx, recv, send))
	},
}

// byPolling is a method for one goroutine only, since Poll returns anybody's results.
func byPolling(from, to *end, tag uint64, data, buf []byte) error {
	send := from.StartSend(from.peer, tag, data)
	to.StartRecv(to.peer, tag, buf).Notify(tag)
	var done [1]xnic.Completion
	for to.Poll(done[:]) == 0 && to.ctx.Err() == nil {
		time.Sleep(time.Microsecond)
	}
	return errors.Join(done[0].Err, xnic.WaitAll(from.ctx, send))
}

func repeatTransfers(move method, from, to *end, tag uint64) error {
	sizes := []int{8, from.Info().ShortLimit + 1, 100, from.Info().EagerLimit + 2}
	for round := range 40 {
		data := pattern(sizes[round%len(sizes)] + round)
		buf := make([]byte, len(data))
		if err := move(from, to, tag, data, buf); err != nil || !bytes.Equal(buf, data) {
			return errors.Join(fmt.Errorf("round %d did not deliver its %d bytes", round, len(data)), err)
		}
	}
	return nil
}

func TestEveryKindOfCallAtOnce(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pairWith(t, xnic.Config{MaxUnexpected: 128 << 10, OnPeer: func(xnic.PeerEvent) {}})
		var group sync.WaitGroup
		var tags uint64
		start := func(name string, move method) {
			for from, to := range map[*end]*end{a: b, b: a} {
				tag := tags
				tags++
				group.Go(func() {
					if err := repeatTransfers(move, from, to, tag); err != nil {
						t.Errorf("%s: %v", name, err)
					}
				})
			}
		}
		start("polling", byPolling)
		for name, move := range methods {
			start(name, move)
			start(name, move)
		}
		group.Wait()
		a.wantNothingHeld()
		b.wantNothingHeld()
	})
}
