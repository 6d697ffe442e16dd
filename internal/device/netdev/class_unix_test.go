//go:build linux || darwin || freebsd

package netdev

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
)

func FuzzParseECN(f *testing.F) {
	f.Add(unix.UnixRights(3))
	f.Fuzz(func(t *testing.T, control []byte) {
		if ecn := parseECN(control); ecn > device.CE {
			t.Errorf("%x has the codepoint %d", control, ecn)
		}
	})
}
