//go:build linux && !portable

package devices

import (
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestNamingXDPGivesEachEndpointAQueueOfAVeth(t *testing.T) {
	for kind, want := range map[Kind]struct {
		attach string
		second Kind
	}{
		Auto: {"generic", UDP},
		XDP:  {"native", XDP},
	} {
		h := labtest.New(t, lab.Config{Queues: 2}).Hosts[0]
		open := func() (c Choice) {
			labtest.Do(t, h, func() (err error) {
				c, err = Open(Config{Kind: kind, Addr: netip.AddrPortFrom(h.Addr, 0), Tuning: Tuning{Attach: "auto"}})
				return err
			})
			t.Cleanup(func() { c.Device.Close() })
			return c
		}
		first := open()
		second := open()
		if first.Device.Info().Attach != want.attach || second.Kind != want.second {
			t.Errorf("%s gives %v and then %v, want %+v", kind, first, second, want)
		}
	}
}
