package hwtest

import (
	"fmt"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// payloadOf returns the largest UDP payload within an MTU.
func payloadOf(config lab.Config, mtu int) int {
	if config.IPv6 {
		return mtu - 48
	}
	return mtu - 28
}

// onBothDevices runs a test for each device in each IP version.
func onBothDevices(t *testing.T, test func(*testing.T, lab.Config, settings)) {
	for _, s := range []settings{overXDP, overUDP} {
		t.Run(string(s.Device), func(t *testing.T) {
			inBothFamilies(t, func(t *testing.T, config lab.Config) { test(t, config, s) })
		})
	}
}

// awaitPayload sends messages of every class until both ends use datagrams of that size.
func awaitPayload(a, b *end, payload int) {
	a.t.Helper()
	eventually(a.t, fmt.Sprint("datagrams have ", payload, " bytes"), func() bool {
		exchange(a, b, mixedSizes(a), 1)
		return routeTo.must(a.process, a.peer).Payload == payload && routeTo.must(b.process, b.peer).Payload == payload
	})
	for _, e := range []*end{a, b} {
		e.wantCarriedBy(e.info.Device)
		if s := e.stats().Messages; s.ShortReceived == 0 || s.EagerReceived == 0 || s.RendezvousReceived == 0 {
			a.t.Errorf("a class is missing from %+v", s)
		}
	}
}

func TestJumboInterfacesAttach(t *testing.T) {
	for _, mtu := range []int{9000, 9001} {
		for _, attach := range []xnic.Attach{xnic.AttachGeneric, xnic.AttachNative} {
			t.Run(fmt.Sprint(mtu, "/", attach), func(t *testing.T) {
				_, hosts := labHosts(t, lab.Config{MTU: mtu})
				s := settings{Device: xnic.DeviceXDP, Attach: attach}
				a, b := joinedOn(t, hosts, s, s)
				awaitPath(a, b, xdpBothWays)
				agreed := routeTo.must(a.process, a.peer).AgreedPayload
				awaitPayload(a, b, agreed)
				if agreed <= 1500 || a.info.Attach != attach {
					t.Errorf("%v has datagrams of %d bytes", a.info, agreed)
				}
			})
		}
	}
}

func TestPeersWithDifferentMTUsAgree(t *testing.T) {
	onBothDevices(t, func(t *testing.T, config lab.Config, s settings) {
		config.MTU = 9000
		l, hosts := labHosts(t, config)
		h := l.Hosts[1]
		check(t, h.Netlink().LinkSetMTU(linkOf(t, h, h.Interface), 1400))
		a, b := joinedOn(t, hosts, s, s)
		awaitPayload(a, b, payloadOf(config, 1400))
		if route := routeTo.must(a.process, a.peer); route.AgreedPayload != route.Payload {
			t.Errorf("the size was probed for, not agreed: %+v", route)
		}
	})
}

// A bridge sends no ICMP, and here it also keeps the large packets from the router.
func TestSmallMTUInTheMiddle(t *testing.T) {
	for _, routers := range []int{0, 1} {
		t.Run(fmt.Sprint(routers, " routers"), func(t *testing.T) {
			onBothDevices(t, func(t *testing.T, config lab.Config, s settings) {
				config.MTU = 9000
				build := labHosts
				if routers > 0 {
					build = func(t *testing.T, config lab.Config) (*lab.Lab, []*host) { return routedLab(t, config, routers) }
				}
				l, hosts := build(t, config)
				check(t, l.LimitMTU(l.Hosts[1+routers], 1400))
				a, b := joinedOn(t, hosts, s, s)
				awaitPayload(a, b, payloadOf(config, 1400))
			})
		})
	}
}

func TestOwnMTUChangesUnderTraffic(t *testing.T) {
	onBothDevices(t, func(t *testing.T, config lab.Config, s settings) {
		l, hosts := labHosts(t, config)
		a, b := joinedOn(t, hosts, s, s)
		for _, mtu := range []int{1500, 1300, 1500} {
			for _, h := range l.Hosts {
				check(t, h.Netlink().LinkSetMTU(linkOf(t, h, h.Interface), mtu))
			}
			awaitPayload(a, b, payloadOf(config, mtu))
		}
	})
}
