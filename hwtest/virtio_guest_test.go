//go:build interop

package hwtest

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/testing/guest"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// kernels is where make test-guests puts them.
const kernels = "../build/kernels"

// A testbed is a guest with a virtio-net card, and a lab host at the other end of its cable.
type testbed struct {
	*guest.Guest
	inside, outside *host
	insideLab       *lab.Host // where QEMU runs
	outsideLab      *lab.Host
	queues          int
	zeroCopy        bool // whether the kernel's driver has it
}

// bootTestbed takes config.Kernel for the name of one of the kernels.
func bootTestbed(t *testing.T, config guest.Config) *testbed {
	l, hosts := labHosts(t, lab.Config{})
	config.Kernel = filepath.Join(kernels, config.Kernel)
	g, err := guest.Boot(l.Hosts[1], config)
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the console:\n%s", g.Console())
		}
		check(t, g.Close())
	})
	inside := &host{addr: hosts[1].addr, agent: append(g.Shell(), localAgent(t)...), start: (*exec.Cmd).Start}
	r := &testbed{Guest: g, inside: inside, outside: hosts[0], insideLab: l.Hosts[1], outsideLab: l.Hosts[0], queues: config.Queues}
	t.Log("Linux", r.run(t, "uname", "-r"))
	return r
}

// run runs a command in the guest, and returns its output.
func (r *testbed) run(t *testing.T, words ...string) string {
	t.Helper()
	output, err := r.Command(words...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v in the guest: %v\n%s", words, err, output)
	}
	return strings.TrimSpace(string(output))
}

// pair returns joined ends, and checks the mode of the one in the guest.
func (r *testbed) pair(t *testing.T, s settings) (inside, outside *end) {
	t.Helper()
	inside, outside = r.inside.spawn(t).open(s), r.outside.spawn(t).open(overXDP)
	r.wantMode(inside)
	join(inside, outside)
	awaitFastPath(inside, outside)
	return inside, outside
}

// classSizes is mixedSizes without the large one, which takes long under emulation.
func classSizes(e *end) []int {
	return slices.DeleteFunc(mixedSizes(e), func(size int) bool { return size > e.info.EagerLimit+1 })
}

// awaitFastPath returns once all of an exchange but its GSO batches has bypassed the guest's kernel socket.
func awaitFastPath(inside, outside *end) {
	inside.t.Helper()
	eventually(inside.t, "AF_XDP carries every single packet", func() bool {
		before := inside.unbatched()
		exchange(inside, outside, classSizes(inside), 3)
		after := inside.unbatched()
		return after.KernelSent == before.KernelSent && after.KernelReceived == before.KernelReceived
	})
}

func (r *testbed) wantMode(e *end) {
	e.t.Helper()
	socket := e.socket()
	if socket.ZeroCopy != r.zeroCopy || e.info.ZeroCopy != r.zeroCopy || e.info.Attach != xnic.AttachNative {
		e.t.Fatalf("want a native program and zero-copy %v; the kernel says %+v of %v", r.zeroCopy, socket, e.info)
	}
}
