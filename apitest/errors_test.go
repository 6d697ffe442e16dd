package apitest

import (
	"context"
	"fmt"
	"syscall"
	"testing"

	"github.com/xnic-net/xnic"
)

func TestWrongKey(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := open(t, xnic.Config{}), open(t, xnic.Config{Key: xnic.NewKey()})
		peer, err := a.Connect(a.ctx, b.Addr())
		wantError(t, err, xnic.ErrPeerLost, xnic.ErrWrongKey)
		wantMention(t, err, b.Addr(), "same key")
		wantError(t, a.Send(a.ctx, peer, 1, nil), xnic.ErrUnknownPeer)
		if stats := b.Stats(); stats.Link.Refused == 0 || stats.Messages.Peers != 0 {
			t.Errorf("the listener counts %+v; want a refusal and no peer", stats)
		}
	})
}

func TestMissingKey(t *testing.T) {
	err := openError(xnic.Config{Addr: "127.0.0.1:0"})
	wantError(t, err, xnic.ErrNoKey)
	wantMention(t, err, "XNIC_KEY_FILE", "xnic keygen")
}

func TestMismatchedProtection(t *testing.T) {
	eachTransport(t, func(t *T) {
		sealed, trusted := open(t, xnic.Config{}), open(t, xnic.Config{Protection: xnic.Trusted})
		for from, to := range map[*end]*end{sealed: trusted, trusted: sealed} {
			err := errorOf(from.Connect(from.ctx, to.Addr()))
			wantError(t, err, xnic.ErrRefused)
			wantMention(t, err, "Protection")
		}
	})
}

func TestNobodyListens(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn(needsICMP, portable)
		a := open(t, xnic.Config{})
		addr := closedPort(t)
		for range 2 {
			err := errorOf(a.Connect(a.ctx, addr))
			wantError(t, err, xnic.ErrPeerLost, xnic.ErrRefused)
			wantMention(t, err, addr, "nobody listens")
		}
		wantEqual(t, "the count of peers", a.Stats().Messages.Peers, 0)
		check(t, a.Close())
	})
}

func TestNobodyAnswers(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *T) {
		t.Parallel()
		a := open(t, quickToGiveUp)
		addr := listenUDP(t).LocalAddr().String()
		wantError(t, errorOf(a.Connect(after(t, shortWait), addr)), context.DeadlineExceeded)
		err := errorOf(a.Connect(a.ctx, addr))
		wantError(t, err, xnic.ErrPeerLost)
		wantMention(t, err, addr)
		wantMention(t, err, "no answer")
	})
}

func TestPortInUse(t *testing.T) {
	eachTransport(t, func(t *T) {
		a := open(t, xnic.Config{})
		err := errorOf(a.site.tryOpen(xnic.Config{Addr: a.Addr()}))
		wantError(t, err, syscall.EADDRINUSE)
		wantMention(t, err, a.Addr(), "another port")
	})
}

func TestUnknownPeer(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, _ := pair(t)
		for _, peer := range []int{-1, a.peer + 1, 1 << 40} {
			err := a.Send(a.ctx, peer, 1, nil)
			wantError(t, err, xnic.ErrUnknownPeer, xnic.ErrNotSent)
			wantMention(t, err, fmt.Sprint(peer))
			wantError(t, errorOf(a.Recv(a.ctx, peer, 1, nil)), xnic.ErrUnknownPeer)
			wantError(t, a.Flush(a.ctx, peer), xnic.ErrUnknownPeer)
			wantError(t, a.Evict(peer), xnic.ErrUnknownPeer)
			wantEqual(t, "its address", a.PeerAddr(peer), "")
		}
	})
}

func TestWildcardsAreForReceives(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, _ := pair(t)
		err := a.Send(a.ctx, xnic.AnyPeer, 1, nil)
		wantError(t, err, xnic.ErrUnknownPeer, xnic.ErrNotSent)
		wantMention(t, err, "AnyPeer")
		err = a.Send(a.ctx, a.peer, xnic.AnyTag, nil)
		wantError(t, err, xnic.ErrInvalid, xnic.ErrNotSent)
		wantMention(t, err, "AnyTag")
	})
}

func TestBadPeerAddress(t *testing.T) {
	eachTransport(t, func(t *T) {
		a := open(t, xnic.Config{})
		for _, addr := range []string{"", "127.0.0.1", "127.0.0.1:", "127.0.0.1:0", "127.0.0.1:65536", "::1:7400"} {
			wantError(t, errorOf(a.Connect(a.ctx, addr)), xnic.ErrInvalid)
			wantError(t, errorOf(a.AddPeer(a.ctx, addr)), xnic.ErrInvalid)
		}
	})
}
