package udpdev

import (
	"slices"
	"testing"

	"github.com/safchain/ethtool"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"

	"github.com/xnic-net/xnic/device"
)

func sendGSO(from, to *Device, texts ...string) {
	path := from.OpenPath(device.PathOptions{To: to.Info().Addr, GSO: true})
	for _, text := range texts {
		queue(path, text)
	}
	from.Flush()
}

func TestAGSOBatchArrivesInOneBufferUnlessGROIsOff(t *testing.T) {
	a, b := open(t, loopback, here), open(t, loopback, here)
	for _, merge := range []bool{true, false} {
		if err := b.SetGRO(merge); err != nil {
			t.Fatal(err)
		}
		sendGSO(a, b, "one", "two")
		next(t, b)
		if got := b.received; (len(got) == 2 && device.SameBuffer(got[0].Payload, got[1].Payload)) != merge {
			t.Errorf("with merging %v, received %+v", merge, got)
		}
	}
}

// Kernels before 6.11 refuse to segment for such an interface, and later ones do it themselves.
func TestAGSOBatchCrossesAnInterfaceWithoutChecksumOffload(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts
	a, b := open(t, h[0].Addr, h[0].Do), open(t, h[1].Addr, h[1].Do)
	labtest.Do(t, h[0], func() error {
		tool, err := ethtool.NewEthtool()
		if err != nil {
			return err
		}
		defer tool.Close()
		return tool.Change(h[0].Interface, map[string]bool{"tx-checksum-ip-generic": false})
	})
	sendGSO(a, b, "one", "two", "3")
	wantTexts(t, b, "one", "two", "3")
}

func TestARefusedGSOBatchIsTheLast(t *testing.T) {
	a, b := open(t, loopback, here), open(t, loopback, here)
	path := a.OpenPath(device.PathOptions{To: b.Info().Addr, GSO: true})
	for _, text := range []string{"one", "two", "3"} {
		queue(path, text)
	}
	a.sendSegments(&a.out.messages[0])
	wantTexts(t, b, "one", "two", "3")
	if a.GSOThreshold() > 0 || a.Stats().KernelSent != 3 {
		t.Errorf("the device offers GSO: %v, and the counters are %+v", a.GSOThreshold(), a.Stats())
	}
}

func wantTexts(t *testing.T, d *Device, want ...string) {
	t.Helper()
	var got []string
	for len(got) < len(want) {
		next(t, d)
		for _, datagram := range d.received {
			got = append(got, string(datagram.Payload))
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("received %q, want %q", got, want)
	}
}
