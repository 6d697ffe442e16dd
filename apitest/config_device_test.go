//go:build linux && !portable

package apitest

import (
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestSwitchesReachTheDevice(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	t.Setenv("XNIC_ATTACH", "native")
	t.Setenv("XNIC_COPY", "1")
	t.Setenv("XNIC_BUSY_POLL", "1")
	config := xnic.Config{Addr: h.Addr.String() + ":0", Key: testKey}
	info, err := openOnce(h, config)
	check(t, err)
	if info.Attach != xnic.AttachNative || info.Reason != "copy mode was asked for" || info.WhyNoBusyPoll == "" {
		t.Errorf("Info is %#v; veth has no poll loop to run", info)
	}
	t.Setenv("XNIC_NTUPLE", "1")
	wantMention(t, errorOf(openOnce(h, config)), "ethtool -K")
}

func TestAutoSaysWhyItChoseUDP(t *testing.T) {
	outsideTable(t, "it is about the choice of a device", func(t *T) {
		log, err := os.Create(filepath.Join(t.TempDir(), "log"))
		check(t, err)
		defer log.Close()
		a := open(t, xnic.Config{Device: xnic.DeviceAuto, Logger: slog.New(slog.NewTextHandler(log, nil))})
		info := a.Info()
		if info.Device != xnic.DeviceUDP || info.Protection != xnic.Sealed || !strings.Contains(info.Reason, "loopback") {
			t.Errorf("Info is %+v; want sealed UDP, because of loopback", info)
		}
		if info.Addr != a.Addr() || netip.MustParseAddrPort(info.Addr).Port() == 0 {
			t.Errorf("the address is %s in Info and %s from Addr; want the port that was picked", info.Addr, a.Addr())
		}
		client, _ := a.newClient()
		check(t, client.Close())
		for _, phrase := range []string{"udp on " + a.Addr(), info.Reason, client.Addr()} {
			eventually(t, "the log says "+phrase, func() bool {
				text, err := os.ReadFile(log.Name())
				return err == nil && strings.Contains(string(text), phrase)
			})
		}
	})
}

func TestXDPByNameNeverFallsBack(t *testing.T) {
	err := openError(xnic.Config{Addr: "127.0.0.1:0", Key: testKey, Device: xnic.DeviceXDP})
	wantError(t, err, errors.ErrUnsupported)
	wantMention(t, err, "loopback", "UDP")
}
