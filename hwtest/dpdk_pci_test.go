//go:build interop && dpdk

package hwtest

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic/internal/testing/guest"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// The guest has two cards for DPDK, on the same bridge as the one that its kernel keeps.
const (
	firstCard, secondCard = "0000:00:10.0", "0000:00:11.0"
	// inGuestVariable lets the tests named TestCard run. They rebind drivers, so nothing
	// but TestDPDKOnPCI may set it.
	inGuestVariable = "XNIC_HWTEST_IN_GUEST"
)

// TestDPDKOnPCI runs DPDK's virtio driver under VFIO and an IOMMU. Each step is a process,
// since DPDK starts only once in each, and finds the guest as the one before has left it.
func TestDPDKOnPCI(t *testing.T) {
	const card = "virtio-net-pci,romfile=,disable-legacy=on,iommu_platform=on,netdev=%s,addr=%s,mac=06:02:00:00:00:%[2]s"
	const tap = "tap,script=no,downscript=no,id=%[1]s,ifname=%[1]s"
	r := bootTestbed(t, guest.Config{
		Kernel: "newest", Modules: []string{"vfio-pci", "vfio_iommu_type1"}, BootArgs: []string{"intel_iommu=on", "iommu=pt"},
		Libraries: dpdkDrivers(t, "net_virtio", "mempool_ring"),
		QEMUArgs: []string{
			"-machine", "kernel-irqchip=split", "-device", "intel-iommu,intremap=on,aw-bits=48",
			"-netdev", fmt.Sprintf(tap, "first"), "-device", fmt.Sprintf(card, "first", "10"),
			"-netdev", fmt.Sprintf(tap, "second"), "-device", fmt.Sprintf(card, "second", "11"),
		},
	})
	labtest.Do(t, r.insideLab, func() error { return errors.Join(guest.Plug("first"), guest.Plug("second"), completeChecksums()) })
	for _, step := range []string{"TestCardSetUp", "TestCardConformance", "TestCardOffload"} {
		cmd := r.Command("env", inGuestVariable+"=1", r.outside.agent[0], "-test.v", "-test.run=^"+step+"$", "-test.timeout=10m")
		var output strings.Builder
		cmd.Stdout = io.MultiWriter(&output, t.Output())
		cmd.Stderr = cmd.Stdout
		check(t, cmd.Run())
		if text := output.String(); !strings.Contains(text, "--- PASS: "+step) || strings.Contains(text, "--- SKIP") {
			t.Fatalf("want %s to have run, and nothing skipped", step)
		}
	}
}

// dpdkDrivers returns the files in the folder from which DPDK loads all that it finds.
func dpdkDrivers(t *testing.T, names ...string) (files []string) {
	libraries, err := exec.Command("pkg-config", "--variable=libdir", "libdpdk").Output()
	check(t, err)
	for _, name := range names {
		found, _ := filepath.Glob(fmt.Sprintf("%s/dpdk/pmds-*/librte_%s.so.*.*", strings.TrimSpace(string(libraries)), name))
		if len(found) == 0 {
			t.Fatalf("DPDK's driver %s is not installed", name)
		}
		files = append(files, found...)
	}
	return files
}

// completeChecksums has the bridge's ports act as a wire does. They would otherwise pass
// on a request for a checksum, which the guest's kernel takes on trust.
func completeChecksums() error {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return err
	}
	defer tool.Close()
	links, err := netlink.LinkList()
	for _, link := range links {
		if link.Attrs().MasterIndex != 0 {
			err = errors.Join(err, tool.Change(link.Attrs().Name, map[string]bool{"tx-checksum-ip-generic": false}))
		}
	}
	return err
}
