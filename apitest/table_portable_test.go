//go:build !linux || portable

package apitest

import (
	"errors"
	"testing"

	"github.com/xnic-net/xnic"
)

var transports = []transport{
	{name: portable, start: everywhere(onLoopback(xnic.DeviceAuto, byKernel))},
}

func TestThePortableBuildSaysWhatItLacks(t *testing.T) {
	info, err := openOnce(thisHost{}, xnic.Config{Addr: "127.0.0.1:0", Key: testKey})
	check(t, err)
	if info.Device != xnic.DeviceUDP || info.Reason == "" || info.WhyNoSharedMemory == "" {
		t.Errorf("Info is %#v; want UDP, with the reasons", info)
	}
	for _, device := range []xnic.Device{xnic.DeviceXDP, xnic.DeviceNode, xnic.DeviceDPDK} {
		wantError(t, openError(xnic.Config{Addr: "127.0.0.1:0", Key: testKey, Device: device}), errors.ErrUnsupported)
	}
}
