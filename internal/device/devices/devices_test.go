package devices

import (
	"errors"
	"net/netip"
	"os"
	"strings"
	"testing"
)

var loopback = netip.MustParseAddrPort("127.0.0.1:0")

func TestAutoFallsBackToUDPAndSaysWhy(t *testing.T) {
	c, err := Open(Config{Addr: loopback, CaptureDir: t.TempDir(), CaptureLabel: "test"})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Device.Close()
	if c.Kind != UDP || !strings.Contains(c.Reason, "AF_XDP") || !strings.HasPrefix(c.String(), "udp on 127.0.0.1:") {
		t.Errorf("the choice is %v", c)
	}
	if _, err := os.Stat(c.CaptureFile); err != nil {
		t.Error(err)
	}
}

func TestADeviceThatWasAskedForHasNoFallback(t *testing.T) {
	if _, err := Open(Config{Kind: XDP, Addr: loopback}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("Open returns %v", err)
	}
}

func TestACaptureThatCannotStartFailsOpen(t *testing.T) {
	if _, err := Open(Config{Addr: loopback, CaptureDir: os.DevNull}); !errors.Is(err, ErrCapture) {
		t.Errorf("Open returns %v", err)
	}
}

func TestVariablesCompleteTheTuning(t *testing.T) {
	env := map[string]string{"XNIC_ATTACH": "native", "XNIC_COPY": "1", "XNIC_BUSY_POLL": "0", "XNIC_NTUPLE": "yes"}
	tuning := Tuning{BusyPoll: true}
	err := tuning.Complete(func(name string) string { return env[name] })
	if want := (Tuning{Attach: "native", ForceCopy: true, BusyPoll: true}); tuning != want {
		t.Errorf("got %+v, want %+v", tuning, want)
	}
	if err == nil || !strings.Contains(err.Error(), "XNIC_NTUPLE") {
		t.Errorf("the error is %v", err)
	}
}
