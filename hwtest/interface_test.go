package hwtest

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/device/xdpdev"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// attachedMode asks the kernel how a program is attached to the NIC that serves an
// address. It gives "" if there is none.
var attachedMode = newRole("attachedMode", func(_ *agent, ip netip.Addr) (xnic.Attach, error) {
	plan, err := xdpdev.Plan(xdpdev.Config{Addr: netip.AddrPortFrom(ip, 0)})
	if err != nil {
		return "", err
	}
	link, err := netlink.LinkByIndex(plan.Port.Index)
	switch {
	case err != nil || !link.Attrs().Xdp.Attached:
		return "", err
	case link.Attrs().Xdp.AttachMode == nl.XDP_ATTACHED_SKB:
		return xnic.AttachGeneric, nil
	}
	return xnic.AttachNative, nil
})

// The ping is too large for one frame, so that fragments must pass as well.
var ping = newRole("ping", func(a *agent, to netip.Addr) (none, error) {
	out, err := exec.CommandContext(a.ctx, "ping", "-c", "3", "-i", "0.01", "-s", "4000", "-w", "20", to.String()).CombinedOutput()
	if err != nil {
		return none{}, fmt.Errorf("%w: %s", err, out)
	}
	return none{}, nil
})

var listenTCP = newRole("listenTCP", func(_ *agent, addr string) (none, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return none{}, err
	}
	go func() {
		defer listener.Close()
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = conn.Write(tcpText()) // the reader reports a failure
		}
	}()
	return none{}, nil
})

var readTCP = newRole("readTCP", func(_ *agent, addr string) (none, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return none{}, err
	}
	defer conn.Close()
	text, err := io.ReadAll(conn)
	if err == nil && !bytes.Equal(text, tcpText()) {
		err = fmt.Errorf("the %d bytes that came are not those sent", len(text))
	}
	return none{}, err
})

func tcpText() []byte {
	text := make([]byte, 4<<20)
	fill(text, 0)
	return text
}

func TestPingAndTCPKeepWorking(t *testing.T) {
	for _, attach := range attachModes() {
		t.Run(string(attach), func(t *testing.T) {
			s := settings{Device: xnic.DeviceXDP, Attach: attach}
			a, b := pair(t, s, s)
			listenTCP.must(b.process, b.info.Addr) // the very port whose UDP is steered
			pinged := ping.start(a.process, b.host.addr.Addr())
			read := readTCP.start(a.process, b.info.Addr)
			exchange(a, b, slices.Repeat(mixedSizes(a), 10), 4)
			check(t, errorOf(pinged()))
			check(t, errorOf(read()))
			a.wantCarriedBy(xnic.DeviceXDP)
			b.wantCarriedBy(xnic.DeviceXDP)
		})
	}
}

func TestSecondEndpointFallsToUDP(t *testing.T) {
	_, hosts := labHosts(t, lab.Config{Queues: 1})
	first := hosts[0].spawn(t).open(settings{})
	peer := hosts[1].spawn(t).open(settings{})
	p := first.host.spawn(t)
	wantError(t, errorOf(p.tryOpen(settings{})), syscall.EADDRINUSE, first.info.Addr)

	anyPort := netip.AddrPortFrom(first.host.addr.Addr(), 0).String()
	_, err := p.tryOpen(settings{Addr: anyPort, Device: xnic.DeviceXDP})
	wantMention(t, fmt.Sprint(err), "no free queue", "ethtool -L")
	second := p.open(settings{Addr: anyPort})
	wantMention(t, second.info.Reason, "no free queue")

	for e, device := range map[*end]xnic.Device{first: xnic.DeviceXDP, second: xnic.DeviceUDP} {
		join(e, peer)
		exchange(e, peer, mixedSizes(e), 1)
		e.wantCarriedBy(device)
	}
	join(first, second) // between two on one host, nothing reaches the wire
	exchange(first, second, mixedSizes(first), 1)
}

var becomeNobody = newRole("becomeNobody", func(*agent, none) (none, error) {
	const nobody = 65534
	return none{}, syscall.Setuid(nobody)
})

func TestMissingPrivileges(t *testing.T) {
	hostA, hostB := twoHosts(t)
	p := hostA.spawn(t)
	becomeNobody.must(p, none{})
	wantError(t, errorOf(p.tryOpen(overXDP)), os.ErrPermission, "root", "CAP_")

	a, b := p.open(settings{}), hostB.spawn(t).open(overXDP)
	wantMention(t, a.info.Reason, "root", "CAP_")
	join(a, b)
	exchange(a, b, mixedSizes(a), 1)
	a.wantCarriedBy(xnic.DeviceUDP)
	b.wantCarriedBy(xnic.DeviceXDP)
}
