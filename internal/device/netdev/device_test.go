package netdev

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/testing/devicetest"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func TestLoopback(t *testing.T) {
	devicetest.Run(t, side(loopback), side(loopback))
}

func side(addr netip.Addr) devicetest.Side {
	s := devicetest.Side{Portable: true}
	if setsClass {
		s.DSCP = devicetest.DSCP
	}
	s.Open = func(port uint16) (device.Device, error) { return Open(netip.AddrPortFrom(addr, port), s.DSCP) }
	return s
}

func TestDualStack(t *testing.T) {
	for _, addr := range []netip.Addr{loopback, netip.IPv6Loopback()} {
		t.Run(addr.String(), func(t *testing.T) {
			open(t, addr) // skips the test on a host without the address
			wildcard := side(netip.IPv6Unspecified())
			wildcard.Addr = addr
			devicetest.Run(t, wildcard, side(addr))
		})
	}
}

func open(t *testing.T, addr netip.Addr) *Device {
	t.Helper()
	d, err := Open(netip.AddrPortFrom(addr, 0), 0)
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

func next(t *testing.T, r *receiver) device.Datagram {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); r.Sleep(time.Until(deadline)) {
		if got := r.Receive(0); len(got) > 0 {
			return got[0]
		}
	}
	t.Fatal("nothing arrived")
	return device.Datagram{}
}

func TestAWildcardAnswersFromTheAddressThatWasAsked(t *testing.T) {
	for _, test := range []struct{ server, client, asked string }{
		{server: "0.0.0.0", client: "127.0.0.1", asked: "127.0.0.2"},
		{server: "::", client: "127.0.0.1", asked: "127.0.0.2"},
		{server: "::", client: "::1", asked: "::1"},
	} {
		t.Run(test.server+" at "+test.asked, func(t *testing.T) {
			server := open(t, netip.MustParseAddr(test.server))
			client := open(t, netip.MustParseAddr(test.client))
			asked := netip.AddrPortFrom(netip.MustParseAddr(test.asked), server.info.Addr.Port())
			client.SendTo(asked, netip.Addr{}, []byte("request"))
			request := next(t, server.receiver)
			if request.Local != asked.Addr() || request.Peer != client.info.Addr {
				t.Fatalf("the request is %+v", request)
			}
			server.SendTo(request.Peer, request.Local, []byte("answer"))
			if answer := next(t, client.receiver); answer.Peer != asked {
				t.Errorf("the answer came from %v", answer.Peer)
			}
		})
	}
}

func TestAForeignAddressIsRefused(t *testing.T) {
	if _, err := Open(netip.MustParseAddrPort("192.0.2.77:0"), 0); !errors.Is(err, syscall.EADDRNOTAVAIL) {
		t.Errorf("Open returns %v", err)
	}
}

// A script gives the results of reads: an error, or else a datagram of that many bytes.
type script []any

func (s *script) ReadMsgUDPAddrPort(b, _ []byte) (n, controlLen, flags int, from netip.AddrPort, err error) {
	result := (*s)[0]
	*s = (*s)[1:]
	n, _ = result.(int)
	err, _ = result.(error)
	return min(n, len(b)), 0, 0, from, err
}

func TestReadingOutlivesResetsAndLongDatagrams(t *testing.T) {
	const wsaeconnreset = syscall.Errno(10054)
	r := startReceiver(&script{&net.OpError{Op: "read", Err: wsaeconnreset}, 2000, 100, net.ErrClosed}, 100)
	if got := next(t, r); len(got.Payload) != 100 || r.oversize != 1 {
		t.Errorf("got %d bytes, after %d datagrams that were too long", len(got.Payload), r.oversize)
	}
}

func TestKeepHoldsUpToItsLimit(t *testing.T) {
	d := open(t, loopback)
	var kept [][]byte
	for i := range device.MaxHolds + 1 {
		d.SendTo(d.info.Addr, netip.Addr{}, []byte{byte(i)})
		payload := next(t, d.receiver).Payload
		if d.Keep(&d.batch[0]) != nil {
			kept = append(kept, payload)
		}
	}
	if len(kept) != device.MaxHolds {
		t.Errorf("%d datagrams are held", len(kept))
	}
	for i, payload := range kept {
		if payload[0] != byte(i) {
			t.Fatalf("datagram %d changed while it was held", i)
		}
	}
}
