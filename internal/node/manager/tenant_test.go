package manager

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/proto/stream"
)

// The second job claims the very addresses of the first.
func TestAJobNeitherReceivesFromAnotherNorSendsAsIt(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(jobKey)
	otherA, _ := r.near.enrol(otherKey, a.addr.Port())
	otherA.send(b.addr, stream.OpenFrame(1, 0))
	r.until("it is refused", func() bool { return otherA.from(b.addr).closed == stream.ReasonWrongKey })
	otherB, _ := r.far.enrol(otherKey, b.addr.Port())
	otherA.connect(otherB)

	a.send(b.addr, records([]byte("secret")))
	otherA.send(b.addr, records([]byte("forged")))
	otherA.send(b.addr, stream.CloseFrame(1, 0, stream.ReasonClosed, ""))
	r.until("both have received", func() bool { return b.from(a.addr).frames > 0 && otherB.from(a.addr).closed != 0 })
	r.sendLast(a, b)
	got := b.from(a.addr)
	other := otherB.from(a.addr)
	if got.frames != 2 || got.opens != 1 || got.closed != 0 || other.frames != 1 || string(other.last) != "forged" {
		t.Errorf("the job has received %+v, and the other %+v", got, other)
	}
	if _, refusal := r.near.enrol(jobKey, a.addr.Port()); !strings.Contains(refusal, "has the port") {
		t.Errorf("a second client for the port is told %q", refusal)
	}
}

// sendLast passes one more frame.
func (r *rig) sendLast(from, to *mock) {
	from.send(to.addr, records([]byte("last")))
	r.until("it has come", func() bool { return string(to.from(from.addr).last) == "last" })
}

func TestClientsGetFairShares(t *testing.T) {
	for name, keys := range map[string][]key{"one job": {jobKey, jobKey, jobKey}, "three jobs": {{1}, {2}, {3}}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			var received []*tally
			for i, size := range []int{100, 1000, stream.MaxPayload} {
				from, to := r.pair(keys[i])
				from.floodWith(to, size)
				received = append(received, to.from(from.addr))
			}
			var shares []int
			for _, h := range received {
				h.bytes = 0
			}
			r.until("6 MiB have come", func() bool {
				shares = []int{received[0].bytes, received[1].bytes, received[2].bytes}
				return shares[0]+shares[1]+shares[2] > 6<<20
			})
			t.Logf("the shares are %d", shares)
			if slices.Min(shares) < slices.Max(shares)*3/4 {
				t.Error("they are not fair")
			}
		})
	}
}

func TestAPortIsFreeAsSoonAsItsClientHasDied(t *testing.T) {
	r := newRig(t)
	old := r.near.client(jobKey)
	old.ringDoorbells(100)
	old.die()
	if _, refusal := r.near.enrol(jobKey, old.addr.Port()); refusal != "" {
		t.Error(refusal)
	}
}

func TestAnAddressThatNoEndpointCanHaveIsNotDialed(t *testing.T) {
	r := newRig(t)
	c := r.near.client(jobKey)
	for _, text := range []string{"[2001:db8::1]:1", "192.0.2.2:0", "0.0.0.0:1", "224.0.0.1:1", "255.255.255.255:1"} {
		addr := netip.MustParseAddrPort(text)
		c.send(addr, stream.OpenFrame(1, 0))
		r.until(text+" is refused", func() bool { return c.from(addr).closed == stream.ReasonRefused })
	}
}
