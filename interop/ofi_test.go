//go:build interop

package interop

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	api "github.com/xnic-net/xnic"
)

// built returns the full path of something that make test-ofi puts in build.
func built(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../build", name))
	check(t, err)
	_, err = os.Stat(path)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("this test needs build/%s: run make test-ofi", name)
	}
	check(t, err)
	return path
}

// newOFICluster returns a cluster whose programs find the provider, in c.path("provider"),
// and whose endpoints report as they close. It sets no key and chooses no provider.
func newOFICluster(t *testing.T, nodes int) *cluster {
	c := newCluster(t, nodes)
	for _, name := range []string{"libxnic-fi.so", "libxnic-engine.so"} {
		library, err := os.ReadFile(built(t, name))
		check(t, err)
		c.write("provider/"+name, string(library))
	}
	c.env = append(c.env, "FI_PROVIDER_PATH="+c.path("provider"), "FI_XNIC_REPORT=1", "IPATH_NO_BACKTRACE=1")
	return c
}

// keyFile returns the path of a new key, for jobs that xnic run --mpi does not start.
func (c *cluster) keyFile() string { return c.write("key", api.FormatKey(api.NewKey())) }

// compileOFI builds testdata/NAME.c against the MPICH that has libfabric.
func (c *cluster) compileOFI(name string, flags ...string) (path string) {
	c.t.Helper()
	mpich := built(c.t, "mpich")
	path = c.path(filepath.Base(name))
	args := []string{
		"-O1", "-o", path, "testdata/" + name + ".c", "-I" + mpich + "/include", "-L" + mpich + "/lib",
		"-Wl,-rpath," + mpich + "/lib", "-lmpi",
	}
	tool(c.t, "gcc", append(args, flags...)...)
	return path
}

// An endpointReport is what FI_XNIC_REPORT has an endpoint print.
type endpointReport struct {
	Info  api.Info  `json:"xnic"`
	Stats api.Stats `json:"stats"`
}

// endpointReports finds the reports in standard error, and wants so many.
func endpointReports(t *testing.T, stderr string, want int) (reports []endpointReport) {
	t.Helper()
	const opening = `{"xnic":`
	for _, rest := range strings.Split(stderr, opening)[1:] {
		var r endpointReport
		check(t, json.NewDecoder(strings.NewReader(opening+rest)).Decode(&r))
		reports = append(reports, r)
	}
	if len(reports) != want {
		t.Fatalf("%d endpoints reported, want %d:\n%s", len(reports), want, stderr)
	}
	return reports
}

// expectXDP checks that each endpoint has a queue of its own, which together with GSO batches carried at
// least so many packets each way. Of the packets outside those batches, it carried more than the kernel did.
func expectXDP(t *testing.T, reports []endpointReport, packets uint64) {
	t.Helper()
	for _, r := range reports {
		d, l := r.Stats.Device, r.Stats.Link
		sent := d.XDPSent + l.InTrains
		received := d.XDPReceived + l.FromTrains
		if r.Info.Device != api.DeviceXDP || min(sent, received) < packets || sent <= d.KernelSent || received <= d.KernelReceived {
			t.Errorf("want %d packets each way on AF_XDP or in GSO batches; an endpoint uses %v, with %+v and %+v",
				packets, r.Info, d, l)
		}
	}
}
