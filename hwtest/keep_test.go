package hwtest

import (
	"errors"
	"net/netip"
	"os"
	"testing"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/device/xdpdev"
)

// keepers keeps the programs that an agent has attached reachable until the agent ends.
var keepers []*xdpdev.Keeper

func keep(name string) error {
	keeper, err := xdpdev.Keep(name)
	keepers = append(keepers, keeper)
	return err
}

var keepProgram = newRole("keepProgram", func(_ *agent, name string) (none, error) { return none{}, keep(name) })

var keepIfItResets = newRole("keepIfItResets", func(_ *agent, addr netip.AddrPort) (none, error) {
	plan, err := xdpdev.Plan(xdpdev.Config{Addr: addr})
	if err != nil || !plan.Resets {
		return none{}, err
	}
	err = keep(plan.Port.Owner.Name)
	if errors.Is(err, bpf.ErrDriver) { // the tests then run in generic mode, which resets nothing
		return none{}, nil
	}
	return none{}, err
})

var isKept = newRole("isKept", func(_ *agent, addr netip.AddrPort) (bool, error) {
	plan, err := xdpdev.Plan(xdpdev.Config{Addr: addr})
	return xdpdev.Kept(plan.Port.Index), err
})

// keepingAgents has one for each of the user's machines. They end with this process, which
// closes their standard input.
var keepingAgents = map[netip.AddrPort]*process{}

// spareLink keeps the program on one of the user's machines, if attaching resets its link. The
// tests open and close over a hundred endpoints, and a reset can take longer than they wait.
func (h *host) spareLink(t *testing.T) {
	t.Helper()
	if keepingAgents[h.addr] != nil {
		return
	}
	p := h.launch(t, os.Stderr)
	keepingAgents[h.addr] = p
	keepIfItResets.must(p, h.addr)
}
