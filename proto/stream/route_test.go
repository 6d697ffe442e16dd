package stream

import (
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
)

var endpointAddr = netip.MustParseAddrPort("192.0.2.1:7400")

func TestWhereADialGoesNext(t *testing.T) {
	const giveUp = 0
	for _, c := range []struct {
		name  string
		via   Via
		cause error
		port  uint16
	}{
		{name: "shared memory is declined", via: ViaOwnAddr, cause: ErrDeclined, port: 7400},
		{name: "the endpoint refers", via: ViaOwnAddr, cause: link.Referral{Port: 7000}, port: 7000},
		{name: "the endpoint refers to itself", via: ViaOwnAddr, cause: link.Referral{Port: 7400}, port: giveUp},
		{name: "the manager refers", via: ViaManager, cause: link.Referral{Port: 7001}, port: giveUp},
		{name: "the guess was wrong", via: ViaGuess, cause: channel.ErrNobody, port: 7400},
		{name: "nobody is there", via: ViaManager, cause: channel.ErrNobody, port: giveUp},
		{name: "an old trunk was dead", via: ViaOpenTrunk, cause: ErrTrunkLost, port: 7400},
		{name: "a new trunk fails", via: ViaManager, cause: ErrTrunkLost, port: giveUp},
	} {
		var r Route
		r.Use(c.via)
		next, retry := r.Next(endpointAddr, c.cause)
		if retry != (c.port != giveUp) || retry && next.Port() != c.port {
			t.Errorf("%s: got %v and %v, want port %d", c.name, next, retry, c.port)
		}
		if r.MayGuess() == (c.via == ViaGuess) {
			t.Errorf("%s: MayGuess is %v", c.name, r.MayGuess())
		}
	}
}

func TestRedialsAreBounded(t *testing.T) {
	var r Route
	for i := range maxRedials + 1 {
		if _, retry := r.Next(endpointAddr, errBroken); retry != (i < maxRedials) {
			t.Errorf("after %d redials, retry is %v", i, retry)
		}
	}
}
