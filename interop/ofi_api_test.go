//go:build interop

package interop

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// TestOFIInterface runs the programs in testdata/ofi, on the loopback of one lab host.
// One binary serves both versions of libfabric, as one build of the provider does.
func TestOFIInterface(t *testing.T) {
	c := newOFICluster(t, 0)
	c.env = append(c.env, "XNIC_KEY_FILE="+c.keyFile(), "XNIC_IFACE=lo")
	sources, err := filepath.Glob("testdata/ofi/*.c")
	check(t, err)
	program := c.path("interface")
	tool(t, "gcc", append(sources, "-D_GNU_SOURCE", "-Wall", "-pthread", "-o", program, "-lfabric")...)

	for version, libraries := range map[string]string{"system": "", "newest": built(t, "mpich/lib")} {
		t.Run(version, func(t *testing.T) {
			o := c.try("env", "LD_LIBRARY_PATH="+libraries, program)
			if o.status != 0 || !strings.Contains(o.stdout, "ok sizes\n") ||
				libraries != "" && strings.HasPrefix(o.stdout, "libfabric 1\n") {
				t.Fatal(o)
			}
		})
	}

	t.Run("steady state", func(t *testing.T) {
		const few, many = 500, 4500
		// The rarest step is one of every four rounds. The slack is for pools that fill late.
		if more := allocationsIn(t, c, program, many) - allocationsIn(t, c, program, few); more > (many-few)/10 {
			t.Errorf("%d more rounds took %d more allocations", many-few, more)
		}
	})
}

// allocationsIn returns how often Go has allocated by the end of so many rounds.
func allocationsIn(t *testing.T, c *cluster, program string, rounds int) int {
	t.Helper()
	o := c.try("env", fmt.Sprint("ROUNDS=", rounds), program, "steady_state")
	sent := endpointReports(t, o.stderr, 2)[0].Stats.Messages
	if o.status != 0 || sent.ShortSent < uint64(2*rounds) || sent.RendezvousSent == 0 {
		t.Fatal(o)
	}
	count, err := strconv.Atoi(regexp.MustCompile(`"go_allocations":(\d+)`).FindStringSubmatch(o.stderr)[1])
	check(t, err)
	return count
}
