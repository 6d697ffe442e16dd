package bench

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// A DPDKReport shows what DPDK costs on a veth pair, and what the protocol can do with no
// kernel in its way.
type DPDKReport struct {
	Conditions
	Attach xnic.Attach `json:"attach"` // of both contenders on veth
	Own    Figures     `json:"xdp"`
	Driver Figures     `json:"net_af_xdp"`
	// Ratios are the medians of each round's Driver divided by its Own.
	Ratios Ratios `json:"ratios"`
	Memif  []Row  `json:"net_memif"`
}

// DPDK compares DPDK's AF_XDP driver with xnic's own device, and sweeps the sizes over memif.
func DPDK(h *Harness) (fmt.Stringer, error) {
	if h.Device != "" || h.Attach != "" || h.Protection != "" {
		return nil, errors.New("this benchmark picks the devices, the attach mode and the protection itself")
	}
	h.Device = xnic.DeviceDPDK
	h.Protection = xnic.Sealed
	// The driver runs first, and xnic's device then takes the same attach mode. Busy polling is
	// off, since it costs a system call for each empty poll and gains nothing on veth.
	veth, err := alternate(h, []contender{
		{Name: DriverXDP, DPDKPort: "net_af_xdp0,busy_budget=0,iface=" + lab.Interface, config: Config{Sizes: Sizes{pingSize}}},
		{Name: OwnXDP, config: Config{Sizes: Sizes{pingSize}, Device: xnic.DeviceXDP}},
	}, h.sweepDPDK)
	if err != nil {
		return nil, err
	}
	onMemif := []contender{{Name: MemifSealed}, {Name: MemifTrusted, config: Config{Protection: xnic.Trusted}}}
	memif, err := alternate(h, onMemif, h.sweepDPDK)
	if err != nil {
		return nil, err
	}
	var ratios []Ratios
	for round := range h.Rounds {
		ratios = append(ratios, ratiosOf(veth[0][round][0], veth[1][round][0]))
	}
	return DPDKReport{
		Conditions: h.conditions, Attach: h.attach, Driver: summarize(veth[0])[0], Own: summarize(veth[1])[0],
		Ratios: summarize(ratios), Memif: sweepRows(h.Sizes, onMemif, memif),
	}, nil
}

// sweepDPDK opens a new lab, because a driver may leave its XDP program attached.
func (h *Harness) sweepDPDK(c contender) ([]Figures, error) {
	if err := errors.Join(h.openLab(lab.Config{}), h.needTempDir()); err != nil {
		return nil, err
	}
	if c.Name == OwnXDP {
		c.config.Attach = h.attach
	} else {
		// A port needs an address that its host's kernel lacks, or the kernel would answer too.
		h.client.addr = netip.AddrPortFrom(netip.MustParseAddr("10.79.0.1"), labPort)
		h.server.addr = netip.AddrPortFrom(netip.MustParseAddr("10.79.0.2"), labPort)
		// The ends of memif are on two hosts, or xnic would use shared memory. So its socket is a file.
		socket := filepath.Join(h.tempDir.path, fmt.Sprint(c.Name, h.round))
		c.DPDKPort = cmp.Or(c.DPDKPort, "net_memif0,socket-abstract=no,socket="+socket)
	}
	r, err := runWorkers[[]Figures](h, c)
	if err != nil {
		return nil, err
	}
	return r.Value, checkDPDKRun(c.Name, r, h.attach)
}

// checkDPDKRun checks that a run used the intended device and attach mode.
func checkDPDKRun(c Contender, r result[[]Figures], attach xnic.Attach) error {
	for _, t := range []Traffic{r.Traffic.Client, r.Traffic.Server} {
		if c == OwnXDP && !t.mostly(t.XDP) || c != OwnXDP && !t.mostly(t.DPDK) {
			return fmt.Errorf("the device did not carry the data: an end counted %s", t)
		}
	}
	if (c == OwnXDP || c == DriverXDP) && r.Attach != attach {
		return fmt.Errorf("it attached in %s mode, and the runs before it in %s mode", r.Attach, attach)
	}
	return nil
}

// dpdkArgs names the worker's port, if it has one.
func (t *task) dpdkArgs() []string {
	port := t.DPDKPort
	if port == "" {
		return nil
	}
	if t.Name != DriverXDP {
		port += ",role=" + t.role()
	}
	return []string{"--no-pci", "--no-huge", "--vdev", port}
}

// attachMode asks the kernel how a driver has attached its program.
func attachMode(iface string) (xnic.Attach, error) {
	link, err := netlink.LinkByName(iface)
	if err != nil {
		return "", err
	}
	switch xdp := link.Attrs().Xdp; {
	case xdp == nil || !xdp.Attached:
		return "", fmt.Errorf("%s has no XDP program", iface)
	case xdp.AttachMode == nl.XDP_ATTACHED_SKB:
		return xnic.AttachGeneric, nil
	}
	return xnic.AttachNative, nil
}

// String returns the report as two tables.
func (r DPDKReport) String() string {
	t := table{format: "%8s  %-10s %7s %7s  %8s %7s"}
	section := func(rows ...Row) {
		t.printf("\n%36s  %16s\n", "half round trip, µs", "stream")
		t.row("size", "", "p50", "p99", "kmsg/s", "MB/s")
		for _, row := range rows {
			t.row(FormatSize(row.Size), row.Contender, row.P50, row.P99, row.MessageRate/1e3, row.Bandwidth/1e6)
		}
	}
	t.printf("Two hosts on a veth pair, sealed: xnic's own device and DPDK's driver, both attached in %s mode.\n", r.Attach)
	section(Row{Size: pingSize, Contender: OwnXDP, Figures: r.Own}, Row{Size: pingSize, Contender: DriverXDP, Figures: r.Driver})
	t.row("", "ratio", factor(r.Ratios.P50), factor(r.Ratios.P99), factor(r.Ratios.Throughput))
	t.printf("\nTwo processes on net_memif, with no kernel between them.\n")
	section(r.Memif...)
	return t.String() + r.footer()
}
