package lab_test

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestLimitMTUIsExact(t *testing.T) {
	l := labtest.New(t, lab.Config{Bridge: true})
	check(t, l.LimitMTU(l.Hosts[1], 1400))
	for i, h := range l.Hosts {
		if fits, exceeds := delivered(t, h, l.Hosts[1-i], 1, 1372), delivered(t, h, l.Hosts[1-i], 1, 1373); fits != 1 || exceeds != 0 {
			t.Errorf("from host %d came %d datagrams that fit and %d that do not", i, fits, exceeds)
		}
	}
}

func TestBlockPortBlocksOnlyThatPort(t *testing.T) {
	l := labtest.New(t, lab.Config{Bridge: true})
	from := listen(t, l.Hosts[0])
	blocked := listen(t, l.Hosts[1])
	check(t, l.BlockPort(l.Hosts[1], netip.MustParseAddrPort(blocked.LocalAddr().String()).Port()))
	check(t, l.SetLoss(0)) // which leaves other faults in place
	_, err := from.WriteToUDP([]byte{0}, blocked.LocalAddr().(*net.UDPAddr))
	check(t, err)
	if delivered(t, l.Hosts[0], l.Hosts[1], 1, 100) != 1 {
		t.Error("another port is blocked")
	}
	check(t, blocked.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	if _, err := blocked.Read(make([]byte, 1)); err == nil {
		t.Error("the port is open")
	}
}
