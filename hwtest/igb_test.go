//go:build interop

package hwtest

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/testing/guest"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// spareCard is the guest's name for its second igb, which is on the same bridge.
const spareCard = "eth1"

// TestIGB runs Intel's driver, whose zero-copy code is close to that of ice and i40e, on
// an emulated 82576 with RSS. Each step finds the guest as the one before has left it.
func TestIGB(t *testing.T) {
	r := bootTestbed(t, guest.Config{
		Kernel: "cards", IGB: true, Queues: 2, Modules: []string{"bonding"},
		QEMUArgs: []string{"-netdev", "tap,script=no,downscript=no,id=spare,ifname=spare", "-device", "igb,romfile=,netdev=spare"},
	})
	r.zeroCopy = true
	labtest.Do(t, r.insideLab, func() error { return errors.Join(guest.Plug("spare"), completeChecksums()) })
	admin := r.inside.spawn(t)
	segmentInKernel.must(admin, guest.Interface)
	segmentInKernel.must(admin, spareCard)
	t.Run("wildcard", func(t *testing.T) { r.testWildcard(t, "may reset its link") })
	t.Run("reset", r.testReset)
	t.Run("kept", func(t *testing.T) {
		keepProgram.must(r.inside.spawn(t), guest.Interface)
		t.Run("no reset", r.testNoReset)
		t.Run("wildcard", func(t *testing.T) { r.testWildcard(t, ", zero-copy") })
		t.Run("two processes", r.testTwoProcesses)
		t.Run("stopped", r.testStopped)
		t.Run("changes", r.testChanges)
		t.Run("multi-buffer", func(t *testing.T) { r.runInside(t, "TestIGBRefusesMultiBuffer") })
		t.Run("device suite", func(t *testing.T) { r.runInside(t, "TestIGBConformance") })
	})
	t.Run("bond", r.testBond)
	if console := r.Console(); kernelComplaint.MatchString(console) {
		t.Error("the kernel has complained")
	}
}

func (r *testbed) attribute(t *testing.T, name, attribute string) string {
	t.Helper()
	return r.run(t, "cat", "/sys/class/net/"+name+"/"+attribute)
}

func (r *testbed) awaitCarrier(t *testing.T, name string) {
	t.Helper()
	eventually(t, name+" has a carrier", func() bool { return r.attribute(t, name, "operstate") == "up" })
}

func (r *testbed) testReset(t *testing.T) {
	r.awaitCarrier(t, guest.Interface)
	before := r.attribute(t, guest.Interface, "carrier_changes")
	inside := r.inside.spawn(t).open(overXDP)
	if state := r.attribute(t, guest.Interface, "operstate"); state != "up" {
		t.Errorf("Open has returned with the link %s", state)
	}
	if r.attribute(t, guest.Interface, "carrier_changes") == before {
		t.Error("attaching has not reset the link, so the other steps prove less than they should")
	}
	r.wantMode(inside)
	if inside.info.WhyNoBusyPoll != "" {
		t.Errorf("the endpoint does not poll the driver: %s", inside.info.WhyNoBusyPoll)
	}
}

func (r *testbed) testNoReset(t *testing.T) {
	before := r.attribute(t, guest.Interface, "carrier_changes")
	p := r.inside.spawn(t)
	for range 10 {
		r.wantMode(p.open(overXDP))
		closeEndpoint.must(p, none{})
	}
	if after := r.attribute(t, guest.Interface, "carrier_changes"); after != before {
		t.Errorf("carrier_changes went from %s to %s", before, after)
	}
}

func (r *testbed) testWildcard(t *testing.T, outcome string) {
	r.awaitCarrier(t, guest.Interface)
	before := r.attribute(t, guest.Interface, "carrier_changes")
	inside, outside := r.inside.spawn(t).open(onAnyAddr), r.outside.spawn(t).open(overXDP)
	joinAt(outside, r.outside.addr.Addr(), inside, r.inside.addr.Addr())
	eventually(t, "the card "+outcome, func() bool {
		exchange(inside, outside, classSizes(inside), 3)
		return strings.Contains(fmt.Sprint(listInterfaces.must(inside.process, none{})), outcome)
	})
	if currentInfo.must(inside.process, none{}).Device == xnic.DeviceXDP {
		awaitPath(inside, outside, xdpBothWays)
	}
	closeEndpoint.must(inside.process, none{})
	if after := r.attribute(t, guest.Interface, "carrier_changes"); after != before {
		t.Errorf("carrier_changes went from %s to %s", before, after)
	}
}

// If the card hashes addresses alone, one peer reaches only one queue, and the other
// process gets its messages through the kernel.
func (r *testbed) testTwoProcesses(t *testing.T) {
	for _, byPorts := range []bool{false, true} {
		t.Run(fmt.Sprint("ports=", byPorts), func(t *testing.T) {
			outside := r.outside.spawn(t).open(overXDP)
			var ends []*end
			for i := range uint16(2) {
				s := overXDP
				s.Addr = netip.AddrPortFrom(r.inside.addr.Addr(), labPort+i).String()
				ends = append(ends, r.inside.spawn(t).open(s))
			}
			hashPorts.must(ends[0].process, byPorts)
			direct := 0
			for _, inside := range ends {
				r.wantMode(inside)
				join(inside, outside)
				if byPorts {
					awaitFastPath(inside, outside)
				}
				exchange(inside, outside, classSizes(inside), 3)
				if inside.stats().Device.XDPReceived > 0 {
					direct++
				}
			}
			if direct != map[bool]int{false: 1, true: 2}[byPorts] {
				t.Errorf("%d processes have received through AF_XDP", direct)
			}
		})
	}
}

// Each change restarts the card under the socket, and a ring of 4096 needs a larger one.
func (r *testbed) testChanges(t *testing.T) {
	inside, outside := r.pair(t, xdpWithLongTimeout)
	admin := r.inside.spawn(t)
	for _, change := range []func(){
		func() { r.run(t, "ip", "link", "set", guest.Interface, "mtu", "1400") },
		func() { setRing.must(admin, 4096) },
		func() { setQueues.must(admin, 4) },
	} {
		sizes := slices.Repeat(classSizes(inside), 10)
		echoed := follow.start(inside.process, script{Peer: inside.peer, Sizes: sizes, Window: 1, Steps: []step{receiveStep, sendStep}})
		sent := follow.start(outside.process, script{Peer: outside.peer, Sizes: sizes, Window: 1, Steps: []step{sendStep, receiveStep}})
		change()
		both(t, echoed, sent)
		awaitFastPath(inside, outside)
		r.wantMode(inside)
	}
	starved := inside.socket().Rx_fill_ring_empty_descs
	awaitFastPath(inside, outside)
	if now := inside.socket().Rx_fill_ring_empty_descs; now != starved {
		t.Errorf("the socket cannot fill the ring: the card looked in vain %d times", now-starved)
	}
	check(t, inside.stop())
	r.run(t, "ip", "link", "set", guest.Interface, "mtu", "1500")
	setRing.must(admin, 256)
}

func (r *testbed) testBond(t *testing.T) {
	const bond = "bond0"
	r.run(t, "sh", "-ec", fmt.Sprintf(`cd /sys/class/net/%[1]s/bonding; echo active-backup >mode; echo 100 >miimon
		ip address flush dev %[2]s
		for card in %[2]s %[3]s; do ip link set $card down; echo +$card >slaves; done
		ip address add %[4]v/16 dev %[1]s; ip link set %[1]s up`, bond, guest.Interface, spareCard, r.inside.addr.Addr()))
	for _, name := range []string{guest.Interface, spareCard, bond} {
		r.awaitCarrier(t, name)
	}
	changes := func() (total int) {
		for _, name := range []string{guest.Interface, spareCard} {
			n, err := strconv.Atoi(r.attribute(t, name, "carrier_changes"))
			check(t, err)
			total += n
		}
		return total
	}
	p := r.inside.spawn(t)
	before := changes()
	declined := p.open(settings{})
	closeEndpoint.must(p, none{})
	wantMention(t, declined.info.Reason, "fail over", "xnic keep")
	if declined.info.Device != xnic.DeviceUDP || changes() != before {
		t.Errorf("without a keeper the endpoint is %v, and the carriers changed %d times", declined.info, changes()-before)
	}

	keepProgram.must(p, bond)
	before = changes()
	inside, outside := r.pair(t, xdpWithLongTimeout)
	standby := guest.Interface
	if r.attribute(t, bond, "bonding/active_slave") == standby {
		standby = spareCard
	}
	r.run(t, "sh", "-c", "echo "+standby+" >/sys/class/net/"+bond+"/bonding/active_slave")
	awaitFastPath(inside, outside)
	r.wantMode(inside)
	check(t, inside.stop())
	if active := r.attribute(t, bond, "bonding/active_slave"); active != standby || changes() != before {
		t.Errorf("%s is active, want %s, and the carriers changed %d times", active, standby, changes()-before)
	}
}
