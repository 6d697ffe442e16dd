package lab_test

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/emulator"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

const (
	ect0 = 2
	ce   = 3
)

// listenECN returns a socket that sends ECN-capable packets, and is told the ECN field of what it receives.
func listenECN(t *testing.T, h *lab.Host) (conn *net.UDPConn) {
	labtest.Do(t, h, func() (err error) {
		conn, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(h.Addr, 0)))
		return err
	})
	t.Cleanup(func() { conn.Close() })
	level, send, receive := unix.IPPROTO_IP, unix.IP_TOS, unix.IP_RECVTOS
	if h.Addr.Is6() {
		level, send, receive = unix.IPPROTO_IPV6, unix.IPV6_TCLASS, unix.IPV6_RECVTCLASS
	}
	raw, err := conn.SyscallConn()
	check(t, err)
	check(t, raw.Control(func(fd uintptr) {
		check(t, unix.SetsockoptInt(int(fd), level, send, ect0))
		check(t, unix.SetsockoptInt(int(fd), level, receive, 1))
	}))
	return conn
}

// awaitCounters returns the counters once the switch has dealt with so many frames.
func awaitCounters(t *testing.T, l *lab.Lab, to *lab.Host, frames uint64) (c emulator.Counters) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		var err error
		c, err = l.PathCounters(to)
		check(t, err)
		if c.Delivered+c.Dropped() == frames {
			return c
		}
	}
	t.Fatalf("the counters are %+v after %d frames", c, frames)
	return c
}

func TestPathDoesWhatItCounts(t *testing.T) {
	const (
		datagrams = 200
		delay     = 20 * time.Millisecond
	)
	for _, ipv6 := range []bool{false, true} {
		l := labtest.New(t, lab.Config{Emulate: true, IPv6: ipv6})
		check(t, l.SetPath(l.Hosts[1], emulator.Path{
			Loss: 0.2, Policer: emulator.Flow{Rate: 1000, Burst: 6000},
			Rate: 100_000, Queue: 200 * time.Millisecond, MarkAbove: 50 * time.Millisecond,
			Delay: delay, Routes: []emulator.Route{{Share: 0.5, Delay: 50 * time.Millisecond}},
		}))
		from := listenECN(t, l.Hosts[0])
		to := listenECN(t, l.Hosts[1])
		start := time.Now()
		for i := range byte(datagrams) {
			_, err := from.WriteTo([]byte{i}, to.LocalAddr())
			check(t, err)
		}
		check(t, to.SetReadDeadline(start.Add(10*time.Second)))
		var seen emulator.Counters
		var highest byte
		payload := make([]byte, 1)
		control := make([]byte, unix.CmsgSpace(4))
		receive := func() {
			_, _, _, _, err := to.ReadMsgUDP(payload, control)
			check(t, err)
			seen.Delivered++
			if control[unix.CmsgLen(0)] == ce {
				seen.Marked++
			}
			if payload[0] < highest {
				seen.Reordered++
			}
			highest = max(highest, payload[0])
		}
		receive()
		if took := time.Since(start); took < delay {
			t.Errorf("the first datagram took only %v", took)
		}
		c := awaitCounters(t, l, l.Hosts[1], datagrams)
		for seen.Delivered < c.Delivered {
			receive()
		}
		if min(c.Lost, c.Policed, c.Overflowed, c.Marked, c.Reordered) == 0 || c.Missed > 0 ||
			c.Queued == 0 || c.Delayed < c.Queued+delay*time.Duration(c.Passed) {
			t.Errorf("the counters are %+v", c)
		}
		if seen.Marked != c.Marked || seen.Reordered == 0 {
			t.Errorf("the host saw %+v, and the switch counted %+v", seen, c)
		}
	}
}

func TestEachHostHasItsOwnPath(t *testing.T) {
	l := labtest.New(t, lab.Config{Emulate: true, Hosts: 33})
	receiver := l.Hosts[0]
	check(t, l.SetPath(l.Hosts[1], emulator.Path{Loss: 1}))
	for _, sender := range l.Hosts[1:] {
		if got := delivered(t, sender, receiver, 2, 1472); got != 2 {
			t.Errorf("%d datagrams came from %v", got, sender.Addr)
		}
	}
	if c := awaitCounters(t, l, receiver, 64); c.Delivered != 64 {
		t.Errorf("the counters are %+v", c)
	}
	if delivered(t, receiver, l.Hosts[1], 1, 100) != 0 || delivered(t, receiver, l.Hosts[2], 1, 100) != 1 {
		t.Error("the loss is not on the way to the second host alone")
	}
}

func TestSetPathRefuses(t *testing.T) {
	for cfg, path := range map[lab.Config]emulator.Path{{Bridge: true}: {}, {Emulate: true}: {Loss: 2}} {
		l := labtest.New(t, cfg)
		if l.SetPath(l.Hosts[0], path) == nil {
			t.Errorf("%+v takes %+v", cfg, path)
		}
	}
}
