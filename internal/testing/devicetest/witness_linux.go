package devicetest

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A witness is a plain UDP socket beside a device. It sees the whole traffic class of what
// arrives, and sends with any class, as no device does.
type witness struct {
	conn *net.UDPConn
	addr netip.AddrPort
	// level and option set the class in the family of addr.
	level, option int
}

func newWitness(t *testing.T, beside *end) *witness {
	t.Helper()
	w := &witness{level: unix.SOL_IP, option: unix.IP_TOS}
	report := unix.IP_RECVTOS
	if beside.addr.Addr().Is6() {
		w = &witness{level: unix.SOL_IPV6, option: unix.IPV6_TCLASS}
		report = unix.IPV6_RECVTCLASS
	}
	listen := func() (err error) {
		w.conn, err = net.ListenUDP("udp", &net.UDPAddr{IP: beside.addr.Addr().AsSlice()})
		return err
	}
	if beside.side.Inside == nil {
		must(t, listen())
	} else {
		must(t, beside.side.Inside(listen))
	}
	t.Cleanup(func() { w.conn.Close() })
	w.addr = netip.AddrPortFrom(beside.addr.Addr(), uint16(w.conn.LocalAddr().(*net.UDPAddr).Port))
	w.set(t, w.level, report, 1)
	return w
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w *witness) set(t *testing.T, level, option, value int) {
	t.Helper()
	raw, err := w.conn.SyscallConn()
	must(t, err)
	must(t, raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), level, option, value) }))
	must(t, err)
}

// receive returns the last byte of the next datagram, and its traffic class.
func (w *witness) receive(t *testing.T) (last, class byte) {
	t.Helper()
	payload, control := make([]byte, 256), make([]byte, 64)
	must(t, w.conn.SetReadDeadline(time.Now().Add(timeLimit)))
	n, controlLen, _, _, err := w.conn.ReadMsgUDPAddrPort(payload, control)
	must(t, err)
	_, data, _, err := unix.ParseOneSocketControlMessage(control[:controlLen])
	must(t, err)
	if w.addr.Addr().Is4() {
		return payload[n-1], data[0]
	}
	return payload[n-1], byte(binary.NativeEndian.Uint32(data))
}

// send sends copies of a payload with a traffic class. Several go as one GSO batch.
func (w *witness) send(t *testing.T, to netip.AddrPort, class byte, payload []byte, copies int) {
	t.Helper()
	segment := 0
	if copies > 1 {
		segment = len(payload)
	}
	w.set(t, w.level, w.option, int(class))
	w.set(t, unix.SOL_UDP, unix.UDP_SEGMENT, segment)
	_, err := w.conn.WriteToUDPAddrPort(bytes.Repeat(payload, copies), to)
	must(t, err)
}
