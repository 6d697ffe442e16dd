//go:build interop && dpdk

package hwtest

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/dpdk"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/device/portdev"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/testing/devicetest"
	"github.com/xnic-net/xnic/internal/testing/guest"
	"github.com/xnic-net/xnic/internal/tool/doctor"
)

var cardIP = netip.MustParseAddr("10.77.0.102")

func openCard(address string) (*xnic.Endpoint, error) {
	return xnic.Open(xnic.Config{
		Addr: netip.AddrPortFrom(cardIP, labPort).String(), Key: xnic.NewKey(), Device: xnic.DeviceDPDK,
		DPDKArgs: []string{"-a", address},
	})
}

// TestCardSetUp goes from a host as it boots to an open port, in one process: no refusal
// may use up DPDK's one start.
func TestCardSetUp(t *testing.T) {
	needCards(t)
	wantRefusal(t, firstCard, "no huge pages", "nr_hugepages")
	report := wantDiagnosis(t, firstCard, doctor.Broken, "no huge pages", "still bound to the kernel's virtio-pci",
		"-b vfio-pci "+firstCard)
	shell(t, strings.ReplaceAll(report.Findings[0].Command, "sudo ", ""))

	wantRefusal(t, "0000:00:12.0", "no such PCI device")
	wantDiagnosis(t, "0000:00:12.0", doctor.Broken, "no PCI device")
	wantRefusal(t, firstCard, "still bound to the kernel's virtio-pci", "vfio-pci "+firstCard)
	for _, card := range []string{firstCard, secondCard} {
		shell(t, "cd /sys/bus/pci/devices/"+card+"; echo vfio-pci >driver_override; echo "+card+" >driver/unbind")
		wantRefusal(t, card, "no driver")
		wantDiagnosis(t, card, doctor.Broken, "no driver")
		shell(t, "echo "+card+" >/sys/bus/pci/drivers_probe")
	}
	group := wantDiagnosis(t, firstCard, doctor.Healthy, "vfio-pci", "128 MiB free").Host.DPDK.Card.Group

	for range 2 {
		e, err := openCard(firstCard)
		check(t, err)
		if held := vfioGroups(); !slices.Equal(held, []string{group}) {
			t.Errorf("the process holds the IOMMU groups %v, and its card is in %s", held, group)
		}
		wantDiagnosis(t, firstCard, doctor.Note, "a further port")
		check(t, e.Close())
		if held := vfioGroups(); len(held) > 0 {
			t.Errorf("after Close the process holds the IOMMU groups %v", held)
		}
	}
}

func wantRefusal(t *testing.T, address string, phrases ...string) {
	t.Helper()
	_, err := openCard(address)
	if err == nil {
		t.Fatalf("%s opened; want an error with %q", address, phrases)
	}
	wantMention(t, err.Error(), phrases...)
}

func wantDiagnosis(t *testing.T, address string, level doctor.Level, phrases ...string) doctor.Report {
	t.Helper()
	facts, err := doctor.Gather(address)
	check(t, err)
	report := doctor.Judge(facts)
	if report.Level != level {
		t.Fatalf("want %s, but the doctor says:\n%v", level, report)
	}
	wantMention(t, report.String(), phrases...)
	return report
}

// vfioGroups returns those that this process has open, which keeps all others from them.
func vfioGroups() (groups []string) {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		if group, ok := strings.CutPrefix(target, "/dev/vfio/"); ok && group != "vfio" {
			groups = append(groups, group)
		}
	}
	return groups
}

// TestCardConformance has the kernel's own card for the peer. Every test opens the port anew.
func TestCardConformance(t *testing.T) {
	needCards(t)
	// The kernel limits the rate of ICMP for each address, so one test could use up the next one's.
	shell(t, "echo 0 >/proc/sys/net/ipv4/icmp_ratemask")
	// The card is often closed or not polled. If that made it miss the kernel's probes, the
	// kernel would forget its address, and drop part of a burst while it asks again.
	shell(t, "echo 3600 >/proc/sys/net/ipv4/neigh/"+guest.Interface+"/delay_first_probe_time")
	card := devicetest.Side{DPDK: true, Open: func(port uint16) (device.Device, error) {
		return portdev.OpenDPDK([]string{"-a", firstCard}, portdev.Config{Addr: netip.AddrPortFrom(cardIP, port)})
	}}
	kernel := devicetest.Side{Open: func(port uint16) (device.Device, error) {
		return udpdev.Open(netip.AddrPortFrom(guestIP, port), 0)
	}}
	t.Run("ToUDP", func(t *testing.T) { devicetest.Run(t, card, kernel) })
	t.Run("FromUDP", func(t *testing.T) { devicetest.Run(t, kernel, card) })
}

// TestCardOffload sends two frames with unfinished checksums. The kernel must take only
// the one that the card was asked to finish.
func TestCardOffload(t *testing.T) {
	needCards(t)
	args, err := dpdk.ParseArgs([]string{"-a", firstCard})
	check(t, err)
	port, err := dpdk.Open(args)
	check(t, err)
	defer port.Close()
	if !port.Info().Offload {
		t.Fatalf("the port is %+v, without checksum offload", port.Info())
	}
	to := netip.AddrPortFrom(guestIP, labPort)
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(to))
	check(t, err)
	defer socket.Close()
	peer, err := net.InterfaceByName(guest.Interface)
	check(t, err)
	header := packet.NewHeader(port.Info().MAC, [6]byte(peer.HardwareAddr), 0, netip.AddrPortFrom(cardIP, labPort), to, 0)
	for _, payload := range []string{"left as it is", "offloaded"} {
		frame := port.FrameAt(0)
		header.WriteForOffload(frame, copy(frame[header.Len:], payload))
		port.Send(header.Len+len(payload), payload == "offloaded")
	}
	eventually(t, "the port takes the frames", func() bool { return !port.Flush() })
	check(t, socket.SetReadDeadline(time.Now().Add(time.Minute)))
	got := make([]byte, 64)
	n, err := socket.Read(got)
	if err != nil || string(got[:n]) != "offloaded" {
		t.Errorf("the kernel took %q first: %v", got[:n], err)
	}
}
