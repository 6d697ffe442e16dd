package bpf

import (
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/xdp"
)

func TestMissesAreCountedByQueue(t *testing.T) {
	const queues = 4
	hosts := labtest.New(t, lab.Config{Queues: queues}).Hosts
	receiver, sender := hostOf(t, hosts[0]), hostOf(t, hosts[1])
	receiver.program = receiver.mustShare(t, Native)
	receiver.steer(t, UDP(ours), 0)
	for queue := 1; queue < queues; queue++ { // on a veth pair, frames keep the sender's queue
		var s *xdp.Socket
		labtest.Do(t, sender.Host, func() (err error) {
			s, err = xdp.Open(xdp.Config{Interface: sender.index, Queue: queue, MaxFrame: maxFrame})
			return err
		})
		defer s.Close()
		for range queue {
			f, _ := s.Alloc()
			if err := s.Send(f, copy(s.Bytes(f), craft(t, unchanged))); err != nil {
				t.Fatal(err)
			}
		}
		s.Flush()
	}
	eventually(t, "each queue has its own count", func() bool {
		got, err := receiver.program.Counters(UDP(ours))
		return err == nil && got.Missed == 6 && [queues]uint64(got.MissedByQueue) == [queues]uint64{0, 1, 2, 3}
	})
}

// Close clears nothing in the maps, so it leaves them as a killed process would.
func TestWhatAHolderLeavesBehind(t *testing.T) {
	h := newBareHost(t)
	keeper := h.mustShare(t, Generic)
	for i := range uint16(5) {
		h.program = h.mustShare(t, Generic)
		h.steer(t, UDP(netip.AddrPortFrom(ours.Addr(), ours.Port()+4-i)), 0).Close()
		h.program.Close()
	}
	if flows, err := keeper.countedFlows(); err != nil || len(flows) != 1 {
		t.Errorf("five holders of one queue left %d counts, %v", len(flows), err)
	}
	if got := verdict(t, keeper, craft(t, unchanged)); got != pass {
		t.Errorf("the verdict on the last one's datagram is %d", got)
	}
	wantCounters(t, keeper, UDP(ours), Counters{Missed: 1})
	h.program = h.mustShare(t, Generic)
	h.steer(t, UDP(ours), 1)
	wantCounters(t, h.program, UDP(ours), Counters{})
}

func TestUnsteerSparesTheNextOwner(t *testing.T) {
	h := newBareHost(t)
	first := h.mustShare(t, Generic)
	h.program = first
	h.steer(t, EtherType(0x88b5), 0).Close()
	h.program = h.mustShare(t, Generic)
	h.steer(t, UDP(ours), 0)
	if err := first.Unsteer(0); err != nil {
		t.Fatal(err)
	}
	if got := verdict(t, first, craft(t, unchanged)); got != redirect {
		t.Errorf("the verdict is %d", got)
	}
}
