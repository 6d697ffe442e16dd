package xdpdev

import (
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestAKeptProgramOutlastsDevices(t *testing.T) {
	h := labtest.New(t, lab.Config{Queues: 2}).Hosts[0]
	state := func() (program uint32, kept bool) {
		labtest.Do(t, h, func() error {
			link, err := netlink.LinkByName(h.Interface)
			if err == nil {
				program = link.Attrs().Xdp.ProgId
				kept = Kept(link.Attrs().Index)
			}
			return err
		})
		return program, kept
	}
	var keeper *Keeper
	labtest.Do(t, h, func() (err error) { keeper, err = Keep(h.Interface); return err })
	defer keeper.Close()
	first, _ := state()
	for range 2 {
		e := open(t, h, Auto)
		info := e.Info()
		e.Close()
		if program, kept := state(); program == 0 || program != first || !kept || info.Attach != "native" || info.Queues != 2 {
			t.Fatalf("after %+v the program is %d, at first %d, and kept is %v", info, program, first, kept)
		}
	}
	keeper.Close()
	if program, kept := state(); program != 0 || kept {
		t.Errorf("without the keeper the program is %d, and kept is %v", program, kept)
	}
}

func TestKeepNeedsANIC(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	for name, want := range map[string]string{"lo": "no Ethernet NIC", "absent": "ip link"} {
		err := h.Do(func() error { _, err := Keep(name); return err })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a mention of %q", name, err, want)
		}
	}
}
