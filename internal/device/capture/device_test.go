package capture

import (
	"errors"
	"net/netip"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/testing/devicetest"
)

func open(dir string, port uint16) (*Device, error) {
	dev, err := udpdev.Open(netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port))
	if err != nil {
		return nil, err
	}
	return Wrap(dev, dir, "test")
}

func TestItIsStillADevice(t *testing.T) {
	dir := t.TempDir()
	side := devicetest.Side{Open: func(port uint16) (device.Device, error) { return open(dir, port) }}
	devicetest.Run(t, side, side)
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
