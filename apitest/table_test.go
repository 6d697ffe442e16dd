//go:build linux && !portable

package apitest

import (
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/hooks"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

var transports = []transport{
	{name: udp, start: everywhere(onLoopback(xnic.DeviceUDP, byKernel))},
	{name: sharedMemory, start: everywhere(onLoopback(xnic.DeviceAuto, bySharedMemory))},
	{name: twoManagers, start: startTwoManagers, slow: true},
	{name: halfManaged, start: startHalfManaged, slow: true},
	{name: afXDP, start: startXDP, slow: true},
}

// startTwoManagers makes endpoints the clients of two managers in turn.
func startTwoManagers(t testing.TB) network {
	sites := []site{startManager(t).site(), startManager(t).site()}
	return func(index int) site { return sites[index%2] }
}

// startHalfManaged gives every other endpoint a UDP socket, and makes the rest clients of one manager.
func startHalfManaged(t testing.TB) network {
	sites := []site{onLoopback(xnic.DeviceUDP, byKernel), startManager(t).site()}
	return func(index int) site { return sites[index%2] }
}

func (m *testManager) site() site {
	return site{host: thisHost{}, ip: loopback, configure: m.client, carriers: []carrier{byManager}}
}

// startXDP puts the first two endpoints on AF_XDP, at the ends of a veth pair with one queue.
// Further ones get UDP sockets on the second host, so all that the first endpoint receives has crossed the veth.
func startXDP(t testing.TB) network {
	hosts := labtest.New(t, lab.Config{}).Hosts
	onHost := func(h *lab.Host, device xnic.Device, carriers ...carrier) site {
		configure := func(config xnic.Config) xnic.Config {
			config.Device = device
			return withoutSharedMemory(config)
		}
		return site{host: h, ip: h.Addr, configure: configure, carriers: carriers}
	}
	sites := []site{
		onHost(hosts[0], xnic.DeviceXDP, byXDP),
		onHost(hosts[1], xnic.DeviceXDP, byXDP, byKernel),
		onHost(hosts[1], xnic.DeviceUDP, byKernel),
	}
	return func(index int) site { return sites[min(index, 2)] }
}

func withoutSharedMemory(config xnic.Config) xnic.Config {
	hooks.DisableSharedMemory(&config)
	return config
}

func TestAFXDPCarriesShortMessagesBothWays(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipUnless("it reads the counters of AF_XDP", afXDP)
		const trips = 100
		a, b := pair(t)
		for range trips {
			transfer(a, b, 8)
			transfer(b, a, 8)
		}
		for _, e := range []*end{a, b} {
			s := e.Stats().Device
			if s.XDPSent <= s.KernelSent || s.XDPReceived <= s.KernelReceived {
				t.Errorf("the kernel carried most of what %v sent or received: %+v", e.Info(), s)
			}
		}
	})
}
