package hwtest

import (
	"testing"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

func TestKernelFallbackPassesADriverThatDropsFrames(t *testing.T) {
	l, hosts := labHosts(t, lab.Config{Bridge: true})
	for _, h := range l.Hosts {
		check(t, l.DropXDPFrames(h))
	}
	a, b := joinedOn(t, hosts, overXDP, overXDP)
	awaitPath(a, b, xdpInOnly)
	awaitPath(b, a, xdpInOnly)
	exchange(a, b, mixedSizes(a), 2)
	eventually(t, "both have counted a kernel fallback", func() bool {
		return a.stats().Link.Detours > 0 && b.stats().Link.Detours > 0
	})

	check(t, l.DropNothing())
	awaitPath(a, b, xdpBothWays)
}
