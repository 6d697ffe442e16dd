package hwtest

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

func TestSizeDecidesOnGSO(t *testing.T) {
	onBothDevices(t, func(t *testing.T, config lab.Config, s settings) {
		_, hosts := labHosts(t, config)
		a, b := joinedOn(t, hosts, s, s)
		exchange(a, b, slices.Repeat([]int{8, a.info.ShortLimit}, 100), 1)
		if l := a.stats().Link; l.InTrains+l.FromTrains > 0 {
			t.Errorf("short messages went in GSO batches: %+v", l)
		}
		for _, size := range []int{a.info.EagerLimit, 1 << 20} {
			before := a.stats().Link
			exchange(a, b, slices.Repeat([]int{size}, 4), 1)
			after := a.stats().Link
			most := uint64(3 * size / 1500)
			if after.InTrains-before.InTrains < most || after.FromTrains-before.FromTrains < most {
				t.Errorf("no GSO for messages of %d bytes: the counters went from %+v to %+v, and the peer's are %+v",
					size, before, after, b.stats())
			}
		}
		a.wantCarriedBy(s.Device)
	})
}

func TestLongMessagesPassAFirewallThatStopsGSOBatches(t *testing.T) {
	for _, rule := range []string{"input drop", "output drop", "input reject", "output reject"} {
		t.Run(rule, func(t *testing.T) {
			hook, verdict, _ := strings.Cut(rule, " ")
			l, hosts := labHosts(t, lab.Config{})
			a, b := joinedOn(t, hosts, overXDP, overXDP)
			awaitPath(a, b, xdpBothWays)
			nft := exec.Command("nft", "-f", "-")
			const rules = "table inet wall { chain c { type filter hook %s priority 0; udp dport %d %s; }; }\n"
			nft.Stdin = strings.NewReader(fmt.Sprintf(rules, hook, labPort, verdict))
			check(t, l.Hosts[0].Run(nft))
			filtered := map[string]*end{"input": b, "output": a}[hook]

			const size, count = 1 << 20, 8
			before := filtered.stats()
			exchange(a, b, slices.Repeat([]int{a.info.EagerLimit, size}, count), 1)
			after := filtered.stats()
			packets := uint64(size * count / 1500)
			// Each PTO probe stands for a timeout, so few of them mean that little time was lost.
			s := after.Link
			if s.TrainsSuspended == 0 || s.Shrunk > 0 || s.Probes > packets/10 ||
				after.Device.XDPSent-before.Device.XDPSent < packets {
				t.Errorf("want GSO suspended, and AF_XDP in their place: %+v", after)
			}
		})
	}
}

// The queue holds less than one GSO batch.
func TestGSOBatchesMeetAShallowQueue(t *testing.T) {
	l, hosts := labHosts(t, lab.Config{Bridge: true})
	check(t, l.Throttle(l.Hosts[1], 500e6, 30_000))
	a, b := joinedOn(t, hosts, overXDP, overXDP)
	exchange(a, b, slices.Repeat([]int{1 << 20}, 8), 2)
	a.wantCarriedBy(xnic.DeviceXDP)
	if s := a.stats().Link; s.Lost == 0 || s.Resent > s.PacketsSent/5 {
		t.Errorf("want the queue to overflow, and the sender to slow down: %+v", s)
	}
}
