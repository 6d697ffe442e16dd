package udpdev

import (
	"slices"
	"testing"

	"github.com/safchain/ethtool"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"

	"github.com/xnic-net/xnic/device"
)

func sendTrain(from, to *Device, texts ...string) {
	train := from.Path(to.Info().Addr).Train()
	for _, text := range texts {
		queue(train, text)
	}
	from.Flush()
}

func TestATrainArrivesInOneBufferUnlessMergingIsOff(t *testing.T) {
	a, b := open(t, loopback, here), open(t, loopback, here)
	for _, merge := range []bool{true, false} {
		if err := b.Merge(merge); err != nil {
			t.Fatal(err)
		}
		sendTrain(a, b, "one", "two")
		next(t, b)
		if got := b.received; (len(got) == 2 && device.SameBuffer(got[0].Payload, got[1].Payload)) != merge {
			t.Errorf("with merging %v, received %+v", merge, got)
		}
	}
}

// Kernels before 6.11 refuse to segment for such an interface, and later ones do it themselves.
func TestATrainCrossesAnInterfaceWithoutChecksumOffload(t *testing.T) {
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
	sendTrain(a, b, "one", "two", "3")
	wantTexts(t, b, "one", "two", "3")
}

func TestAnUncoupledTrainIsTheLast(t *testing.T) {
	a, b := open(t, loopback, here), open(t, loopback, here)
	path := a.Path(b.Info().Addr)
	for _, text := range []string{"one", "two", "3"} {
		queue(path.Train(), text)
	}
	a.uncouple(&a.out.messages[0])
	if wantTexts(t, b, "one", "two", "3"); path.Train() != nil || a.Stats().KernelSent != 3 {
		t.Errorf("the path offers %v, and the counters are %+v", path.Train(), a.Stats())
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
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("received %q, want %q", got, want)
	}
}
