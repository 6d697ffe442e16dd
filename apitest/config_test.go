package apitest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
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
		err := openError(config)
		wantError(t, err, xnic.ErrInvalid)
		wantMention(t, err, field)
	}
}

func TestEnvironmentGivesTheDefaults(t *testing.T) {
	outsideTable(t, "the environment chooses the device", func(t *T) {
		t.Setenv("XNIC_KEY_FILE", keyFile(t, xnic.FormatKey(testKey)))
		t.Setenv("XNIC_PROTECTION", "trusted")
		a := open(t, xnic.Config{Key: []byte{}})
		wantEqual(t, "the protection", a.Info().Protection, xnic.Trusted)
		a.connect(open(t, xnic.Config{Protection: xnic.Trusted}).Addr())

		t.Setenv("XNIC_DEVICE", "pigeon")
		wantMention(t, openError(xnic.Config{Addr: "127.0.0.1:0"}), "XNIC_DEVICE", "pigeon")
		t.Setenv("XNIC_KEY_FILE", filepath.Join(t.TempDir(), "missing"))
		wantError(t, openError(xnic.Config{Addr: "127.0.0.1:0", Device: xnic.DeviceUDP}), os.ErrNotExist)

		explicit := open(t, xnic.Config{Device: xnic.DeviceUDP, Protection: xnic.Sealed})
		wantEqual(t, "the protection that was asked for", explicit.Info().Protection, xnic.Sealed)
	})
}

func TestBadSwitchNamesItsVariable(t *testing.T) {
	for _, variable := range []string{"XNIC_ATTACH", "XNIC_COPY", "XNIC_BUSY_POLL", "XNIC_NTUPLE"} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "maybe")
			wantMention(t, openError(xnic.Config{Addr: "127.0.0.1:0", Key: testKey}), variable, "maybe")
		})
	}
}

func TestOpenCopiesTheKey(t *testing.T) {
	eachTransport(t, func(t *T) {
		key := append([]byte(nil), testKey...)
		a := open(t, xnic.Config{Key: key})
		clear(key)
		a.newClient()
	})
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
