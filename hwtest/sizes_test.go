package hwtest

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// boundarySizes returns every size up to three packets, and every size within a packet
// of the eager limit, so that each class meets each way of ending a packet, whatever
// the headers take. The powers of two and their neighbours follow.
func boundarySizes(short, eager int) (sizes []int) {
	packet := short + 64
	for size := range eager + packet {
		if size <= 3*packet || size >= eager-packet {
			sizes = append(sizes, size)
		}
	}
	for size := 8 << 10; size <= 4<<20; size *= 2 {
		sizes = append(sizes, size-1, size, size+1)
	}
	return sizes
}

// exchangeBoundaries checks from the counters that each message went in its class.
func exchangeBoundaries(a, b *end) {
	a.t.Helper()
	short := min(a.info.ShortLimit, b.info.ShortLimit)
	eager := a.info.EagerLimit
	sizes := boundarySizes(short, eager)
	exchange(a, b, sizes, 1)
	var want [3]uint64
	for _, size := range sizes {
		class, _ := slices.BinarySearch([]int{short, eager}, size)
		want[class]++
	}
	for _, e := range []*end{a, b} {
		s := e.stats().Messages
		sent := [3]uint64{s.ShortSent, s.EagerSent, s.RendezvousSent}
		received := [3]uint64{s.ShortReceived, s.EagerReceived, s.RendezvousReceived}
		if sent != want || received != want {
			a.t.Errorf("%s sent %v and received %v short, eager and rendezvous messages, want %v", e.info.Addr, sent, received, want)
		}
	}
}

func TestSizes(t *testing.T) {
	for _, attach := range attachModes() {
		for _, protection := range []xnic.Protection{xnic.Sealed, xnic.Trusted} {
			t.Run(fmt.Sprint(attach, "/", protection), func(t *testing.T) {
				s := settings{Device: xnic.DeviceXDP, Attach: attach, Protection: protection}
				a, b := pair(t, s, s)
				t.Log(a.info)
				exchangeBoundaries(a, b)
				for _, e := range []*end{a, b} {
					e.wantCarriedBy(xnic.DeviceXDP)
					got := attachedMode.must(e.process, e.host.addr.Addr())
					if got != e.info.Attach || got != attach && attach != xnic.AttachAuto {
						t.Errorf("the kernel says %q and Info %q, want %q", got, e.info.Attach, attach)
					}
				}
			})
		}
	}
}

func TestDevicesTalkToEachOther(t *testing.T) {
	for _, sides := range [][2]settings{{overXDP, overUDP}, {overUDP, overXDP}} {
		t.Run(fmt.Sprint(sides[0].Device, " to ", sides[1].Device), func(t *testing.T) {
			a, b := pair(t, sides[0], sides[1])
			exchangeBoundaries(a, b)
			a.wantCarriedBy(sides[0].Device)
			b.wantCarriedBy(sides[1].Device)
		})
	}
}

// On a jumbo network the two devices have different limits, and must agree on the smaller.
func TestOtherMTUs(t *testing.T) {
	for _, mtu := range []int{576, 9000} {
		t.Run(fmt.Sprint(mtu), func(t *testing.T) {
			_, hosts := labHosts(t, lab.Config{MTU: mtu})
			a, b := hosts[0].spawn(t).open(overXDP), hosts[1].spawn(t).open(overUDP)
			join(a, b)
			exchange(a, b, slices.Repeat(append(mixedSizes(a), mixedSizes(b)...), 3), 4)
			a.wantCarriedBy(xnic.DeviceXDP)
			b.wantCarriedBy(xnic.DeviceUDP)
		})
	}
}

func TestLoss(t *testing.T) {
	l, hosts := labHosts(t, lab.Config{Bridge: true})
	check(t, l.SetLoss(0.05))
	a, b := hosts[0].spawn(t).open(overXDP), hosts[1].spawn(t).open(overXDP)
	join(a, b)
	exchange(a, b, slices.Repeat([]int{8}, 300), 1) // a lone packet has only the timer to recover it
	exchange(a, b, slices.Repeat(mixedSizes(a), 20), 16)
	for _, e := range []*end{a, b} {
		e.wantCarriedBy(xnic.DeviceXDP)
		s := e.stats().Link
		t.Logf("%s: %d packets, %d lost, %d resent, %d probes", e.info.Addr, s.PacketsSent, s.Lost, s.Resent, s.Probes)
		if s.Resent < (s.PacketsSent-s.AcksSent)/50 || s.Lost == 0 || s.Probes == 0 {
			t.Error("that is too little recovery for a loss of 5%")
		}
	}
	check(t, errorOf(closeEndpoint.try(a.process, none{})))
}

func TestMessageBeyond4GiB(t *testing.T) {
	const size = 4<<30 + 12345
	if testing.Short() {
		t.Skip("this test is long")
	}
	a, b := pair(t, overXDP, overXDP)
	for _, e := range []*end{a, b} {
		// In a lab, both buffers come from one machine.
		if free := availableMemory.must(e.process, none{}); free < 2*size+1<<30 && os.Getenv("CI") == "" {
			t.Skipf("%v has only %d MiB of memory available", e.host.addr.Addr(), free>>20)
		}
	}
	together(a, script{Peer: a.peer, Sizes: []int{size}, Steps: []step{sendStep}},
		b, script{Peer: b.peer, Sizes: []int{size}, Steps: []step{receiveStep}})
	a.wantCarriedBy(xnic.DeviceXDP)
	b.wantCarriedBy(xnic.DeviceXDP)
}
