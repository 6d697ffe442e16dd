//go:build interop

package hwtest

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/testing/guest"
	"github.com/xnic-net/xnic/xdp"
)

var processID = newRole("processID", func(*agent, none) (int, error) { return os.Getpid(), nil })

// A socketState is the kernel's own account of an AF_XDP socket.
type socketState struct {
	unix.XDPStatistics
	ZeroCopy bool
}

// inspectSocket borrows the AF_XDP socket of a process, which may be stopped.
var inspectSocket = newRole("inspectSocket", func(_ *agent, pid int) (socketState, error) {
	const descriptors = 256 // more than an agent has
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return socketState{}, err
	}
	defer unix.Close(process)
	for theirs := range descriptors {
		fd, err := unix.PidfdGetfd(process, theirs, 0)
		if err != nil {
			continue
		}
		state, err := readSocket(fd)
		unix.Close(fd)
		if err == nil {
			return state, nil
		}
	}
	return socketState{}, fmt.Errorf("process %d has no AF_XDP socket", pid)
})

func (e *end) socket() socketState {
	e.t.Helper()
	return inspectSocket.must(e.process, processID.must(e.process, none{}))
}

func readSocket(fd int) (state socketState, _ error) {
	size := uint32(unsafe.Sizeof(state.XDPStatistics))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_XDP, unix.XDP_STATISTICS,
		uintptr(unsafe.Pointer(&state.XDPStatistics)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return state, errno
	}
	options, err := unix.GetsockoptInt(fd, unix.SOL_XDP, unix.XDP_OPTIONS)
	state.ZeroCopy = options&unix.XDP_OPTIONS_ZEROCOPY != 0
	return state, err
}

// sendNoise sends datagrams from many ports, so that some land on each queue.
var sendNoise = newRole("sendNoise", func(_ *agent, to netip.AddrPort) (_ none, err error) {
	const ports, each = 100, 8
	for range ports {
		conn, dialErr := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
		if dialErr != nil {
			return none{}, dialErr
		}
		for range each {
			_, writeErr := conn.Write(make([]byte, 64))
			err = errors.Join(err, writeErr)
		}
		conn.Close()
	}
	return none{}, err
})

// xdpWithLongTimeout outlasts a short outage, however much a slow guest prolongs it.
var xdpWithLongTimeout = settings{Device: xnic.DeviceXDP, PeerTimeout: waitLimit}

// sendThrough has each end send the other messages during an outage, and receive them after it.
func sendThrough(inside, outside *end, begin, finish func()) {
	inside.t.Helper()
	sizes := classSizes(inside)
	echoed := follow.start(inside.process,
		script{Peer: inside.peer, Sizes: sizes, Window: len(sizes), Steps: []step{receiveStep, sendStep}})
	inside.awaitRequests(len(sizes))
	begin()
	sent := follow.start(outside.process,
		script{Peer: outside.peer, Sizes: sizes, Window: len(sizes), Steps: []step{sendStep, receiveStep}})
	probes := outside.stats().Link.Probes
	eventually(inside.t, "the peer misses an answer", func() bool { return outside.stats().Link.Probes > probes+2 })
	finish()
	both(inside.t, echoed, sent)
	awaitFastPath(inside, outside)
}

// A stopped process returns no frames. In zero-copy mode they are the card's buffers too, so a
// flood of more than it has must go to the kernel, as must the host's other traffic.
func (r *testbed) testStopped(t *testing.T) {
	inside, outside := r.pair(t, xdpWithLongTimeout)
	observer := r.inside.spawn(t)
	listenTCP.must(observer, inside.info.Addr)
	pid := processID.must(inside.process, none{})
	signal := func(name string) { r.run(t, "kill", name, strconv.Itoa(pid)) }
	defer signal("-CONT") // or a failure would leave the agent behind
	starved := inspectSocket.must(observer, pid).Rx_fill_ring_empty_descs
	before := inside.stats().Device
	sendThrough(inside, outside, func() {
		signal("-STOP")
		for range 6 * r.queues {
			sendNoise.must(outside.process, r.inside.addr)
			ping.must(outside.process, r.inside.addr.Addr()) // which also waits for the guest to catch up
		}
		readTCP.must(outside.process, inside.info.Addr)
		if now := inspectSocket.must(observer, pid).Rx_fill_ring_empty_descs; r.zeroCopy && now != starved {
			t.Errorf("the card looked for a buffer in vain %d times", now-starved)
		}
	}, func() { signal("-CONT") })
	if after := inside.stats().Device; after.XDPReceived-before.XDPReceived < xdp.ZeroCopyBacklog/2 {
		t.Errorf("the flood has missed the socket: the counters went from %+v to %+v", before, after)
	}
	r.wantMode(inside)
}

func (r *testbed) testLinkFlap(t *testing.T) {
	inside, outside := r.pair(t, xdpWithLongTimeout)
	carrier := func(up bool) {
		check(t, r.Monitor("set_link", guest.Arguments{"name": guest.Card, "up": up}))
		eventually(t, "the guest has noticed", func() bool {
			return (r.run(t, "cat", "/sys/class/net/"+guest.Interface+"/operstate") == "up") == up
		})
	}
	sendThrough(inside, outside, func() { carrier(false) }, func() { carrier(true) })

	// This one stops and restarts the driver's queues as well.
	set := func(state string) { r.run(t, "ip", "link", "set", guest.Interface, state) }
	sendThrough(inside, outside, func() { set("down") }, func() { set("up") })
	r.wantMode(inside)
}

// The socket must not keep the card from going, and no call may hang once it has gone.
func (r *testbed) testRemoval(t *testing.T) {
	inside, outside := r.pair(t, overXDP)
	blocked := inside.block(awaitMessage)
	sizes := slices.Repeat([]int{1 << 20}, 1000) // far more than there is time for
	follow.start(outside.process, script{Peer: outside.peer, Sizes: sizes, Window: 1, Steps: []step{receiveStep}})
	sending := follow.start(inside.process, script{Peer: inside.peer, Sizes: sizes, Window: 1, Steps: []step{sendStep}})

	check(t, r.Monitor("device_del", guest.Arguments{"id": guest.Card}))
	for _, err := range []error{errorOf(blocked()), errorOf(sending())} {
		wantMention(t, fmt.Sprint(err), "removed")
	}
	eventually(t, "the card has gone", func() bool {
		return !slices.Contains(strings.Fields(r.run(t, "ls", "/sys/class/net")), guest.Interface)
	})
	_, _ = closeEndpoint.try(inside.process, none{}) // it may repeat the failure
	if _, err := inspectSocket.try(inside.process, processID.must(inside.process, none{})); err == nil {
		t.Error("Close has left the socket open")
	}
}
