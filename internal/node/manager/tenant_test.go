package manager

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/proto/stream"
)

// The second job claims the very addresses of the first.
func TestAJobNeitherHearsAnotherNorSpeaksAsIt(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(jobKey)
	spyA, _ := r.near.enrol(otherKey, a.addr.Port())
	spyA.send(b.addr, stream.OpenFrame(1, 0))
	r.until("it is refused", func() bool { return spyA.from(b.addr).closed == stream.ReasonWrongKey })
	spyB, _ := r.far.enrol(otherKey, b.addr.Port())
	spyA.connect(spyB)

	a.send(b.addr, records([]byte("secret")))
	spyA.send(b.addr, records([]byte("forged")))
	spyA.send(b.addr, stream.CloseFrame(1, 0, stream.ReasonClosed, ""))
	r.until("both have heard", func() bool { return b.from(a.addr).frames > 0 && spyB.from(a.addr).closed != 0 })
	r.settle(a, b)
	if got, spied := b.from(a.addr), spyB.from(a.addr); got.frames != 2 || got.opens != 1 || got.closed != 0 || spied.frames != 1 || string(spied.last) != "forged" {
		t.Errorf("the job has heard %+v, and the spy %+v", got, spied)
	}
	if _, refusal := r.near.enrol(jobKey, a.addr.Port()); !strings.Contains(refusal, "has the port") {
		t.Errorf("a second client for the port is told %q", refusal)
	}
}

// settle passes one more frame.
func (r *rig) settle(from, to *mock) {
	from.send(to.addr, records([]byte("last")))
	r.until("it has come", func() bool { return string(to.from(from.addr).last) == "last" })
}

func TestClientsGetFairShares(t *testing.T) {
	for name, keys := range map[string][]key{"one job": {jobKey, jobKey, jobKey}, "three jobs": {{1}, {2}, {3}}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			var heard []*hearing
			for i, size := range []int{100, 1000, stream.MaxPayload} {
				from, to := r.pair(keys[i])
				from.floodWith(to, size)
				heard = append(heard, to.from(from.addr))
			}
			var shares []int
			for _, h := range heard {
				h.bytes = 0
			}
			r.until("6 MiB have come", func() bool {
				shares = []int{heard[0].bytes, heard[1].bytes, heard[2].bytes}
				return shares[0]+shares[1]+shares[2] > 6<<20
			})
			if t.Logf("the shares are %d", shares); slices.Min(shares) < slices.Max(shares)*3/4 {
				t.Error("they are not fair")
			}
		})
	}
}

func TestAPortIsFreeAsSoonAsItsClientHasDied(t *testing.T) {
	r := newRig(t)
	old := r.near.client(jobKey)
	old.ringBells(100)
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
