package xdpdev

import (
	"testing"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/nicdriver"
	"github.com/xnic-net/xnic/internal/route"
)

func placeOnIce(kernel string, mtu int) Placement {
	var port route.Port
	port.Card.Facts = nicdriver.Facts{Kind: "device", Driver: "ice", Kernel: nicdriver.ParseRelease(kernel), MTU: mtu}
	return place(Auto, port)
}

func TestOnlyARepairedDriverPassesZeroCopyFragments(t *testing.T) {
	for _, c := range []struct {
		kernel   string
		mtu      int
		zeroCopy bool
		want     bpf.FragmentRule
	}{
		{"6.1.0", 1500, false, bpf.PassFragments},
		{"6.12.0", 1500, true, bpf.DropFragments},
		{"6.12.0", 9000, false, bpf.TakeFragments},
		{"7.4.0", 9000, true, bpf.PassFragments},
		{"7.4.0", 9000, false, bpf.TakeFragments},
	} {
		if got := placeOnIce(c.kernel, c.mtu).fragmentRule(c.zeroCopy); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestSocketsAreReplacedWhenFramesOutgrowABuffer(t *testing.T) {
	for _, kernel := range []string{"6.12.0", "7.4.0"} {
		for _, c := range []struct {
			from, to int
			same     bool
		}{{1500, 3000, true}, {1500, 9000, false}, {9000, 4000, true}, {9000, 1500, false}} {
			if got := placeOnIce(kernel, c.from).sameSockets(placeOnIce(kernel, c.to)); got != c.same {
				t.Errorf("on %s, %+v: got %v", kernel, c, got)
			}
		}
	}
}
