package apitest

import (
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestBadConfigNamesItsField(t *testing.T) {
	for field, spoil := range map[string]func(*xnic.Config){
		"host:port":      func(c *xnic.Config) { c.Addr = "127.0.0.1" },
		"Key":            func(c *xnic.Config) { c.Key = testKey[1:] },
		"Device":         func(c *xnic.Config) { c.Device = "pigeon" },
		"Protection":     func(c *xnic.Config) { c.Protection = "none" },
		"Attach":         func(c *xnic.Config) { c.Attach = "glue" },
		"Queues":         func(c *xnic.Config) { c.Queues = -1 },
		"PeerTimeout":    func(c *xnic.Config) { c.PeerTimeout = 30 * time.Nanosecond },
		"MaxPeers":       func(c *xnic.Config) { c.MaxPeers = -1 },
		"MaxMessageSize": func(c *xnic.Config) { c.MaxMessageSize = -1 },
		"MaxUnexpected":  func(c *xnic.Config) { c.MaxUnexpected = -1 },
	} {
		config := xnic.Config{Addr: "127.0.0.1:0", Key: testKey}
		spoil(&config)
		err := errorOf(xnic.Open(config))
		wantError(t, err, xnic.ErrInvalid)
		wantMention(t, err, field)
	}
}

func TestEnvironmentGivesTheDefaults(t *testing.T) {
	t.Setenv("XNIC_KEY_FILE", keyFile(t, xnic.FormatKey(testKey)))
	t.Setenv("XNIC_PROTECTION", "trusted")
	a := open(t, xnic.Config{Key: []byte{}})
	wantEqual(t, "the protection", a.Info().Protection, xnic.Trusted)
	a.connect(open(t, xnic.Config{Protection: xnic.Trusted}).Addr())

	t.Setenv("XNIC_DEVICE", "pigeon")
	wantMention(t, errorOf(xnic.Open(xnic.Config{Addr: "127.0.0.1:0"})), "XNIC_DEVICE", "pigeon")
	t.Setenv("XNIC_KEY_FILE", filepath.Join(t.TempDir(), "missing"))
	wantError(t, errorOf(xnic.Open(xnic.Config{Addr: "127.0.0.1:0", Device: xnic.DeviceUDP})), os.ErrNotExist)

	explicit := open(t, xnic.Config{Device: xnic.DeviceUDP, Protection: xnic.Sealed})
	wantEqual(t, "the protection that was asked for", explicit.Info().Protection, xnic.Sealed)
}

func TestBadSwitchNamesItsVariable(t *testing.T) {
	for _, variable := range []string{"XNIC_ATTACH", "XNIC_COPY", "XNIC_BUSY_POLL", "XNIC_NTUPLE"} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "maybe")
			wantMention(t, errorOf(xnic.Open(xnic.Config{Addr: "127.0.0.1:0", Key: testKey})), variable, "maybe")
		})
	}
}

func TestSwitchesReachTheDevice(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	t.Setenv("XNIC_ATTACH", "native")
	t.Setenv("XNIC_COPY", "1")
	t.Setenv("XNIC_BUSY_POLL", "1")
	var e *xnic.Endpoint
	openThere := func() (err error) {
		e, err = xnic.Open(xnic.Config{Addr: h.Addr.String() + ":0", Key: testKey})
		return err
	}
	labtest.Do(t, h, openThere)
	if info := e.Info(); info.Attach != xnic.AttachNative || info.Reason != "copy mode was asked for" || info.WhyNoBusyPoll == "" {
		t.Errorf("Info is %#v; veth has no poll loop to run", info)
	}
	check(t, e.Close())
	t.Setenv("XNIC_NTUPLE", "1")
	wantMention(t, h.Do(openThere), "ethtool -K")
}

func TestOpenCopiesTheKey(t *testing.T) {
	key := append([]byte(nil), testKey...)
	a := open(t, xnic.Config{Key: key})
	clear(key)
	a.newClient()
}

func TestAutoSaysWhyItChoseUDP(t *testing.T) {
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
}

func TestXDPByNameNeverFallsBack(t *testing.T) {
	err := errorOf(xnic.Open(xnic.Config{Addr: "127.0.0.1:0", Key: testKey, Device: xnic.DeviceXDP}))
	wantError(t, err, errors.ErrUnsupported)
	wantMention(t, err, "loopback", "UDP")
}

func TestInfoStringNamesTheMode(t *testing.T) {
	copying := xnic.Info{Device: xnic.DeviceXDP, Interface: "eth0", Attach: xnic.AttachGeneric, Reason: "an old driver"}
	direct := xnic.Info{Device: xnic.DeviceXDP, Interface: "eth0", Attach: xnic.AttachNative, ZeroCopy: true}
	for info, phrases := range map[xnic.Info][]string{
		copying: {"xdp", "eth0", "generic", "copy mode", "an old driver"}, direct: {"xdp", "eth0", "zero-copy"},
	} {
		for _, phrase := range phrases {
			if !strings.Contains(info.String(), phrase) {
				t.Errorf("%q does not mention %q", info, phrase)
			}
		}
	}
}
