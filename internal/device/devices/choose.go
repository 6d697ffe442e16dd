//go:build linux && !portable

package devices

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/xnic-net/xnic/internal/device/portdev"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/device/xdpdev"
	"github.com/xnic-net/xnic/internal/device/xdpdev/ntuple"
)

func (c *Config) choose() (Choice, error) {
	switch c.Kind {
	case XDP:
		return c.openXDP()
	case Node:
		dev, _, err := c.Manager()
		return Choice{Device: dev, Kind: Node, Reason: askedFor}, err
	case UDP:
		return c.openUDP(askedFor)
	case DPDK:
		dev, err := portdev.OpenDPDK(c.DPDKArgs, portdev.Config{Addr: c.Addr, Gateway: c.Gateway, DSCP: c.DSCP})
		return Choice{Device: dev, Kind: DPDK, Reason: askedFor, Ports: dev}, err
	}
	return c.openFastest()
}

func (c *Config) openFastest() (Choice, error) {
	if c.ranksOutnumberQueues() {
		if dev, _, err := c.Manager(); err == nil {
			return Choice{Device: dev, Kind: Node, Reason: "the job has more ranks on this host than the NIC has queues"}, nil
		}
	}
	choice, noXDP := c.openXDP()
	switch {
	case noXDP == nil || errors.Is(noXDP, ntuple.ErrRefused): // an ntuple rule was asked for, so its refusal is an error
		return choice, noXDP
	case c.Manager == nil || c.Addr.Addr().Unmap().IsUnspecified() || errors.Is(noXDP, errors.ErrUnsupported):
		// No manager could serve the address either.
		return c.openUDP(noXDP.Error())
	}

	dev, ownsAddr, noNode := c.Manager()
	switch {
	case noNode == nil:
		return Choice{Device: dev, Kind: Node, Reason: whyNode(noXDP, ownsAddr)}, nil
	case errors.Is(noNode, os.ErrNotExist):
		return c.openUDP(noXDP.Error() + "; no node manager runs")
	}

	choice, noUDP := c.openUDP(noXDP.Error() + "; " + noNode.Error())
	if noUDP != nil { // the address may be the manager's alone
		return Choice{}, fmt.Errorf("%w; %w", noUDP, noNode)
	}
	return choice, nil
}

func whyNode(noXDP error, ownsAddr bool) string {
	switch {
	case ownsAddr:
		return "the address is the node manager's"
	case errors.Is(noXDP, os.ErrPermission): // a manager's client has no use for the remedy
		return "this process lacks the privileges for a queue of its own"
	}
	return noXDP.Error()
}

func (c *Config) ranksOutnumberQueues() bool {
	if c.Manager == nil || c.LocalRanks <= 1 {
		return false
	}
	queues := c.nicQueues()
	return queues > 0 && c.LocalRanks > queues
}

// nicQueues returns 0 if AF_XDP cannot serve the address.
func (c *Config) nicQueues() int {
	plan, _ := xdpdev.Plan(xdpdev.Config{Addr: c.Addr, Attach: c.attach()}) // xdpdev.Open gives the same refusal
	return plan.Queues()
}

// attach lets AF_XDP decline an interface only if another device can take its place.
func (c *Config) attach() xdpdev.Attach {
	attach := cmp.Or(xdpdev.Attach(c.Tuning.Attach), xdpdev.Auto)
	if c.Kind == XDP && attach == xdpdev.Auto {
		return xdpdev.Either
	}
	return attach
}

func (c *Config) openXDP() (Choice, error) {
	queues := c.Queues
	if queues == AllQueues {
		queues = c.nicQueues()
	}
	dev, err := xdpdev.Open(xdpdev.Config{
		Addr:        c.Addr,
		DSCP:        c.DSCP,
		Queues:      queues,
		Attach:      c.attach(),
		ForceCopy:   c.Tuning.ForceCopy,
		BusyPoll:    c.Tuning.BusyPoll,
		Ntuple:      c.Tuning.Ntuple,
		OnInterface: c.OnInterface,
	})
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w; in all, AF_XDP takes CAP_BPF, CAP_NET_ADMIN, CAP_PERFMON, CAP_NET_RAW and CAP_IPC_LOCK", err)
	}
	if err != nil {
		return Choice{}, err
	}
	return Choice{Device: dev, Kind: XDP, Reason: dev.Info().WhyCopyMode}, nil
}

func (c *Config) openUDP(reason string) (Choice, error) {
	dev, err := udpdev.Open(c.Addr, c.DSCP)
	return Choice{Device: dev, Kind: UDP, Reason: reason}, err
}
