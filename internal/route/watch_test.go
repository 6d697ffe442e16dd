//go:build linux

package route

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestWatchTellsChangesApart(t *testing.T) {
	hosts := labtest.New(t, lab.Config{}).Hosts
	h, other, tables := hosts[0], hosts[1], hosts[0].Netlink()
	var watch *Watch
	labtest.Do(t, h, func() (err error) { watch, err = NewWatch(); return err })
	defer watch.Close()
	link, err := tables.LinkByName(h.Interface)
	if err != nil {
		t.Fatal(err)
	}
	want := func(err error, want Changes) {
		t.Helper()
		if got := watch.Poll(); err != nil || got.Links != want.Links || got.Routes != want.Routes || !slices.Equal(got.Neighbours, want.Neighbours) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	entry := netlink.Neigh{LinkIndex: link.Attrs().Index, State: netlink.NUD_PERMANENT, IP: other.Addr.AsSlice(), HardwareAddr: other.MAC}
	want(tables.NeighSet(&entry), Changes{Neighbours: []netip.Addr{other.Addr}})
	want(tables.RouteAdd(&netlink.Route{Gw: entry.IP}), Changes{Routes: true})
	want(tables.LinkSetMTU(link, 1400), Changes{Links: true, Routes: true})
	want(nil, Changes{})
	if allocs := testing.AllocsPerRun(10, func() { watch.Poll() }); allocs > 0 {
		t.Errorf("a poll makes %v allocations", allocs)
	}
}

func FuzzNotice(f *testing.F) {
	notice := nl.NewNetlinkRequest(unix.RTM_NEWNEIGH, 0)
	notice.AddData(&netlink.Ndmsg{Family: unix.AF_INET})
	notice.AddData(nl.NewRtAttr(netlink.NDA_DST, []byte{192, 0, 2, 1}))
	f.Add(notice.Serialize())
	f.Fuzz(func(t *testing.T, notice []byte) {
		var c Changes
		c.add(notice)
		if len(c.Neighbours) > 0 && !c.Neighbours[0].IsValid() {
			t.Errorf("%x names no neighbour", notice)
		}
	})
}
