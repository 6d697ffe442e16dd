package capture

import (
	"errors"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/gopacket/gopacket/pcapgo"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/testing/devicetest"
)

func open(dir string, port uint16) (*Device, error) {
	dev, err := udpdev.Open(netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port), devicetest.DSCP)
	if err != nil {
		return nil, err
	}
	return Wrap(dev, devicetest.DSCP, dir, "test")
}

func TestItIsStillADevice(t *testing.T) {
	dir := t.TempDir()
	side := devicetest.Side{DSCP: devicetest.DSCP, Open: func(port uint16) (device.Device, error) { return open(dir, port) }}
	devicetest.Run(t, side, side)
}

func TestItRecordsTheTrafficClass(t *testing.T) {
	d, err := open(t.TempDir(), 0)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	path := d.OpenPath(device.PathOptions{To: d.Info().Addr, ECN: true})
	frames := make([][]byte, 1)
	path.Commit(frames[:path.Reserve(frames, 1)])
	d.Flush()
	for tries := 0; tries < 20 && len(d.Receive(0)) == 0; tries++ {
		d.Sleep(time.Second)
	}
	d.SendTo(d.Info().Addr, netip.Addr{}, []byte("handshake"))

	in, err := os.Open(d.File())
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	reader, err := pcapgo.NewReader(in)
	if err != nil {
		t.Fatal(err)
	}
	const dscp = byte(devicetest.DSCP) << 2
	for i, want := range []byte{dscp | byte(device.ECT0), byte(device.ECT0), dscp} {
		ip, _, err := reader.ReadPacketData()
		if err != nil || ip[1] != want {
			t.Errorf("packet %d is %x (%v), want the class %#x", i, ip, err, want)
		}
	}
}

func TestAFullDiskEndsOnlyTheCapture(t *testing.T) {
	d, err := open(t.TempDir(), 0)
	if err != nil {
		t.Fatal(err)
	}
	d.file.out.Close()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	d.file = newFile(full)
	for range 2 {
		d.SendTo(d.Info().Addr, netip.Addr{}, []byte("on"))
	}
	if sent := d.Stats().KernelSent; sent != 2 || d.Err() != nil {
		t.Errorf("sent %d: %v", sent, d.Err())
	}
	if err := d.Close(); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("Close returns %v", err)
	}
}
