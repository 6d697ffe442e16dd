package bench

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// The contenders of the DPDK study.
const (
	OwnXDP       Contender = "xdp"
	DriverXDP    Contender = "net_af_xdp"
	MemifSealed  Contender = "sealed"
	MemifTrusted Contender = "trusted"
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

// DPDK compares DPDK's AF_XDP driver with xnic's own device, and sweeps cfg.Sizes over memif.
func DPDK(ctx context.Context, cfg Config, worker []string) (r DPDKReport, err error) {
	if cfg.Device != "" || cfg.Attach != "" || cfg.Protection != "" {
		return r, errors.New("this benchmark picks the devices, the attach mode and the protection itself")
	}
	if err := cfg.validate(); err != nil {
		return r, err
	}
	if r.CPUs, err = twoCPUs(); err != nil {
		return r, err
	}
	r.Rounds = cfg.Rounds
	contenders, all := []Contender{DriverXDP, OwnXDP, MemifSealed, MemifTrusted}, sweeps{}
	for round := range cfg.Rounds {
		for turn := range contenders {
			// Each pair swaps from round to round. The driver is first of all, and sets the attach mode.
			if err := r.heat(ctx, cfg, worker, contenders[turn^(round%2)], round, all); err != nil {
				return r, err
			}
		}
	}
	r.summarize(all, cfg.Sizes)
	return r, nil
}

// heat has a lab to itself, so that no program that a driver leaves attached meets the next.
func (r *DPDKReport) heat(ctx context.Context, cfg Config, worker []string, c Contender, round int, all sweeps) error {
	fmt.Fprintf(cfg.Progress, "round %d of %d: %s\n", round+1, cfg.Rounds, c)
	l, err := newLab(lab.Config{})
	if err != nil {
		return err
	}
	defer l.Close()
	s, err := newScratch()
	if err != nil {
		return err
	}
	defer s.remove()
	j := job{Config: cfg, Contender: c, Round: round, Key: xnic.NewKey(), Port: filepath.Join(s.dir, "memif")}
	j.Device, j.Protection = xnic.DeviceDPDK, xnic.Sealed
	client, server := portSeat(l.Hosts[0], 1, r.CPUs[0]), portSeat(l.Hosts[1], 2, r.CPUs[1])
	switch c {
	case OwnXDP:
		j.Device, j.Attach, j.Sizes = xnic.DeviceXDP, r.Attach, Sizes{pingSize}
		client, server = labSeat(l.Hosts[0], r.CPUs[0]), labSeat(l.Hosts[1], r.CPUs[1])
	case DriverXDP:
		j.Port, j.Sizes = client.iface, Sizes{pingSize}
	case MemifTrusted:
		j.Protection = xnic.Trusted
	}
	result, err := runWorkers(ctx, worker, j, client, server)
	if err == nil {
		err = r.note(c, result)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c, err)
	}
	all[c] = append(all[c], result.Figures)
	return nil
}

// portSeat has an address that the host's kernel does not, or that would answer too.
func portSeat(h *lab.Host, n byte, cpu int) seat {
	s := labSeat(h, cpu)
	s.addr = netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 79, 0, n}), labPort)
	return s
}

// note checks that a heat measured what it was meant to.
func (r *DPDKReport) note(c Contender, heat result) error {
	for _, t := range []Traffic{heat.Traffic.Client, heat.Traffic.Server} {
		if c == OwnXDP && !t.mostly(t.XDP) || c != OwnXDP && !t.mostly(t.DPDK) {
			return fmt.Errorf("the device did not carry the data: an end counted %s", t)
		}
	}
	r.Traffic.Client.add(heat.Traffic.Client)
	r.Traffic.Server.add(heat.Traffic.Server)
	switch {
	case c != OwnXDP && c != DriverXDP:
	case r.Attach == "":
		r.Attach, r.Endpoint = heat.Attach, heat.Endpoint
	case r.Attach != heat.Attach:
		return fmt.Errorf("it attached in %s mode, and the heats before it in %s mode", heat.Attach, r.Attach)
	}
	return nil
}

func (r *DPDKReport) summarize(all sweeps, sizes Sizes) {
	r.Own, r.Driver = medians(all[OwnXDP], 0), medians(all[DriverXDP], 0)
	var p50, p99, rate []float64
	for round, sweep := range all[DriverXDP] {
		driver, own := sweep[0], all[OwnXDP][round][0]
		p50, p99 = append(p50, ratio(driver.P50, own.P50)), append(p99, ratio(driver.P99, own.P99))
		rate = append(rate, ratio(driver.MessageRate, own.MessageRate))
	}
	r.Ratios = Ratios{median(p50), median(p99), median(rate)}
	for i, size := range sizes {
		for _, c := range []Contender{MemifSealed, MemifTrusted} {
			r.Memif = append(r.Memif, Row{Size: size, Contender: c, Figures: medians(all[c], i)})
		}
	}
}

// String returns the report as two tables.
func (r DPDKReport) String() string {
	const format = "%8s  %-10s %7s %7s  %8s %7s\n"
	var b strings.Builder
	table := func(title string, rows ...Row) {
		fmt.Fprintf(&b, "%s\n\n%36s  %16s\n"+format, title, "half round trip, µs", "stream", "size", "", "p50", "p99", "kmsg/s", "MB/s")
		for _, row := range rows {
			fmt.Fprintf(&b, format, formatSize(row.Size), row.Contender, number(row.P50, ""), number(row.P99, ""),
				number(row.MessageRate/1e3, ""), number(row.Bandwidth/1e6, ""))
		}
	}
	table(fmt.Sprintf("Two hosts on a veth pair, sealed: xnic's own device and DPDK's driver, both attached in %s mode.", r.Attach),
		Row{Size: pingSize, Contender: OwnXDP, Figures: r.Own}, Row{Size: pingSize, Contender: DriverXDP, Figures: r.Driver})
	fmt.Fprintf(&b, "%8s  %-10s %7s %7s  %8s\n", "", "ratio", number(r.Ratios.P50, "×"), number(r.Ratios.P99, "×"), number(r.Ratios.Throughput, "×"))
	table("\nTwo processes on net_memif, with no kernel between them.", r.Memif...)
	return b.String() + r.footer()
}

// dpdkArgs names a worker's port, if it has one.
func (j job) dpdkArgs() []string {
	var port string
	switch j.Contender {
	case DriverXDP:
		// Busy polling costs a system call for each empty poll, and veth gains nothing by it.
		port = "net_af_xdp0,busy_budget=0,iface=" + j.Port
	case MemifSealed, MemifTrusted:
		// The ends are on two hosts, or xnic would share memory itself. So the socket is a file.
		port = "net_memif0,socket-abstract=no,socket=" + j.Port + ",role=" + j.role()
	default:
		return nil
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
