package doctor

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/dpdk"
)

// DPDK describes the port that a host is set up to use, and what that needs.
type DPDK struct {
	// Chosen says that the port was asked about, or that programs use it by default.
	// It then decides the result, and kernel interfaces do not.
	Chosen bool   `json:"chosen"`
	Port   string `json:"port,omitempty"`
	// Refusal says what is wrong with the arguments, and leaves the rest unknown.
	Refusal   string    `json:"refusal,omitempty"`
	NoHuge    bool      `json:"no_huge"`
	HugePages HugePages `json:"huge_pages"`
	Card      *Card     `json:"card,omitempty"` // nil for a virtual port
}

// HugePages counts bytes in pages of all sizes.
type HugePages struct {
	Total int64 `json:"total"`
	Free  int64 `json:"free"`
	Small int64 `json:"in_2mib_pages"` // of Total
}

// A Card is a device on the PCI bus.
type Card struct {
	Present bool   `json:"present"`
	Driver  string `json:"driver,omitempty"`
	// Usable says that the driver leaves it to DPDK, or shares it.
	Usable bool `json:"usable"`
	// Group is its IOMMU group, and empty if no IOMMU covers it.
	Group string `json:"iommu_group,omitempty"`
	// Translated says that the IOMMU lets it reach only what a kernel driver maps.
	Translated bool `json:"translated"`
	// Mates holds the drivers of the group's other devices, by address.
	Mates map[string]string `json:"group_mates,omitempty"`
	// NoIOMMUMode says that VFIO has been told to do without.
	NoIOMMUMode bool `json:"no_iommu_mode"`
	// Denied is the file of its driver that this user may not open, if any.
	Denied string `json:"denied,omitempty"`
}

const (
	smallPage = 2 << 20
	smallPool = "/sys/kernel/mm/hugepages/hugepages-2048kB"
)

// gatherDPDK returns nil unless choice is a PCI address, or the environment asks for DPDK.
func gatherDPDK(choice string) *DPDK {
	words := strings.Fields(os.Getenv("XNIC_DPDK_ARGS"))
	chosen := os.Getenv("XNIC_DEVICE") == "dpdk"
	args, err := dpdk.ParseArgs(words)
	if named, notPCI := dpdk.ParseArgs([]string{"-a", choice}); notPCI == nil {
		chosen = true
		if err != nil || args.Name != named.Name {
			args = named
			err = nil
		}
	}
	switch {
	case !chosen && len(words) == 0:
		return nil
	case err != nil:
		return &DPDK{Chosen: chosen, Refusal: err.Error()}
	}
	d := &DPDK{Chosen: chosen, Port: args.Name, NoHuge: args.NoHuge}
	d.HugePages.Total, d.HugePages.Free = dpdk.HugeBytes()
	smallPages, _ := strconv.ParseInt(attribute(smallPool+"/nr_hugepages"), 10, 64) // A missing pool counts as empty.
	d.HugePages.Small = smallPage * smallPages
	if args.PCI {
		d.Card = gatherCard(args.Name)
	}
	return d
}

func gatherCard(address string) *Card {
	device := "/sys/bus/pci/devices/" + address
	c := &Card{
		Present: attribute(device+"/vendor") != "", Driver: linkName(device + "/driver"), Usable: dpdk.CheckPCI(address) == nil,
		Group: linkName(device + "/iommu_group"), Translated: strings.HasPrefix(attribute(device+"/iommu_group/type"), "DMA"),
		Mates: map[string]string{}, NoIOMMUMode: attribute("/sys/module/vfio/parameters/enable_unsafe_noiommu_mode") == "Y",
	}
	file := "/dev/vfio/" + c.Group
	if attribute(device+"/iommu_group/name") == "vfio-noiommu" { // a group that VFIO has made up
		file = "/dev/vfio/noiommu-" + c.Group
		c.Group = ""
	}
	if uio, _ := os.ReadDir(device + "/uio"); len(uio) > 0 {
		file = "/dev/" + uio[0].Name()
	}
	if (c.Driver == vfio || c.onUIO()) && unix.Access(file, unix.R_OK|unix.W_OK) != nil {
		c.Denied = file
	}
	mates, _ := os.ReadDir(device + "/iommu_group/devices") // there are none without a group
	for _, mate := range mates {
		if mate.Name() != address {
			c.Mates[mate.Name()] = linkName("/sys/bus/pci/devices/" + mate.Name() + "/driver")
		}
	}
	return c
}

// attribute returns the text of a file in sysfs, or none if the kernel has no such thing.
func attribute(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

func linkName(path string) string {
	target, err := os.Readlink(path)
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}
