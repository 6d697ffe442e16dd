//go:build interop && dpdk

package hwtest

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/testing/guest"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// The guest has two cards for DPDK, on the same bridge as the one that its kernel keeps.
const firstCard, secondCard = "0000:00:08.0", "0000:00:09.0"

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
			"-netdev", fmt.Sprintf(tap, "first"), "-device", fmt.Sprintf(card, "first", "08"),
			"-netdev", fmt.Sprintf(tap, "second"), "-device", fmt.Sprintf(card, "second", "09"),
		},
	})
	labtest.Do(t, r.insideLab, func() error { return errors.Join(guest.Plug("first"), guest.Plug("second"), completeChecksums()) })
	for _, step := range []string{"TestCardSetUp", "TestCardConformance", "TestCardOffload"} {
		r.runInside(t, step)
	}
}

// TestDPDKOnPCIWithIGB runs part of the device suite on DPDK's driver for Intel's 82576.
func TestDPDKOnPCIWithIGB(t *testing.T) {
	r := bootTestbed(t, guest.Config{
		Kernel: "cards", IGB: true, Modules: []string{"vfio-pci", "vfio_iommu_type1"}, BootArgs: []string{"intel_iommu=on", "iommu=pt"},
		Libraries: dpdkDrivers(t, "net_e1000", "mempool_ring"),
		QEMUArgs: []string{
			"-machine", "kernel-irqchip=split", "-device", "intel-iommu,intremap=on,aw-bits=48",
			"-netdev", "tap,script=no,downscript=no,id=first,ifname=first", "-device", "igb,romfile=,netdev=first,addr=08",
		},
	})
	labtest.Do(t, r.insideLab, func() error { return errors.Join(guest.Plug("first"), completeChecksums()) })
	r.run(t, "sh", "-ec", "echo 64 >/proc/sys/vm/nr_hugepages; cd /sys/bus/pci/devices/"+firstCard+
		"; echo vfio-pci >driver_override; echo "+firstCard+" >driver/unbind; echo "+firstCard+" >/sys/bus/pci/drivers_probe")
	segmentInKernel.must(r.inside.spawn(t), guest.Interface)
	r.awaitCarrier(t, guest.Interface)
	// Each opening of the port waits for the link, so the whole suite would take minutes.
	r.runInside(t, "TestCardConformance", "ToUDP", "(Sizes|Batches|ClassSent|Backlog|Reopen)")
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
