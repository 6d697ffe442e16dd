//go:build interop

package hwtest

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
)

// inGuestVariable lets the tests run that change cards and rebind drivers, so nothing but
// runInside may set it.
const inGuestVariable = "XNIC_HWTEST_IN_GUEST"

var guestIP = netip.MustParseAddr("10.77.0.2")

func needCards(t *testing.T) {
	if os.Getenv(inGuestVariable) == "" {
		t.Skip("another test runs this in a guest")
	}
}

// runInside runs one of this package's tests in the guest, narrowed by a pattern for each level of subtests.
func (r *testbed) runInside(t *testing.T, test string, subtests ...string) {
	t.Helper()
	pattern := "^" + strings.Join(append([]string{test}, subtests...), "$/^") + "$"
	cmd := r.Command("env", inGuestVariable+"=1", r.outside.agent[0], "-test.v", "-test.run="+pattern, "-test.timeout=10m")
	var output strings.Builder
	cmd.Stdout = io.MultiWriter(&output, t.Output())
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Run())
	if text := output.String(); !strings.Contains(text, "--- PASS: "+test) || strings.Contains(text, "--- SKIP") {
		t.Fatalf("want %s to have run, and nothing skipped", test)
	}
}

func shell(t *testing.T, script string) {
	t.Helper()
	if output, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// completeChecksums has the bridge's ports act as a wire does. They would otherwise pass
// on a request for a checksum, which the guest's kernel takes on trust.
func completeChecksums() error {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return err
	}
	defer tool.Close()
	links, err := netlink.LinkList()
	for _, link := range links {
		if link.Attrs().MasterIndex != 0 {
			err = errors.Join(err, tool.Change(link.Attrs().Name, map[string]bool{"tx-checksum-ip-generic": false}))
		}
	}
	return err
}
