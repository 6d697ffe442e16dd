package hwtest

import (
	"cmp"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/proto/link"
)

var testKey = xnic.NewKey()

// settings is the part of xnic.Config that tests choose.
type settings struct {
	Addr        string
	Key         []byte
	Device      xnic.Device
	Protection  xnic.Protection
	Attach      xnic.Attach
	PeerTimeout time.Duration
	DPDKArgs    []string
	ReusePort   bool
}

func (s settings) config() xnic.Config {
	return xnic.Config{
		Addr: s.Addr, Key: s.Key, Device: s.Device, Protection: s.Protection, Attach: s.Attach,
		PeerTimeout: s.PeerTimeout, DPDKArgs: s.DPDKArgs, ReusePort: s.ReusePort,
	}
}

var (
	overXDP = settings{Device: xnic.DeviceXDP}
	overUDP = settings{Device: xnic.DeviceUDP}
)

var (
	openEndpoint = newRole("open", func(a *agent, s settings) (info xnic.Info, err error) {
		a.Endpoint, err = xnic.Open(s.config())
		if err != nil {
			return info, err
		}
		return a.Info(), nil
	})
	closeEndpoint = newRole("close", func(a *agent, _ none) (none, error) { return none{}, a.Close() })
	connect       = newRole("connect", func(a *agent, addr string) (int, error) { return a.Connect(a.ctx, addr) })
	readStats     = newRole("stats", func(a *agent, _ none) (xnic.Stats, error) { return a.Stats(), nil })
)

// An end is an agent with an open endpoint.
type end struct {
	*process
	info xnic.Info
	peer int // the end that it was last joined to
}

// tryOpen opens the agent's endpoint, by default at its host's address.
func (p *process) tryOpen(s settings) (*end, error) {
	s.Addr = cmp.Or(s.Addr, p.host.addr.String())
	s.Key = testKey
	info, err := openEndpoint.try(p, s)
	return &end{process: p, info: info}, err
}

func (p *process) open(s settings) *end {
	p.t.Helper()
	e, err := p.tryOpen(s)
	check(p.t, err)
	return e
}

// join connects two ends.
func join(a, b *end) {
	a.t.Helper()
	a.peer = connect.must(a.process, b.info.Addr)
	b.peer = connect.must(b.process, a.info.Addr)
}

// pair returns joined ends on two hosts.
func pair(t *testing.T, first, second settings) (a, b *end) {
	t.Helper()
	hostA, hostB := twoHosts(t)
	a, b = hostA.spawn(t).open(first), hostB.spawn(t).open(second)
	join(a, b)
	return a, b
}

// bridgedPair returns joined ends in a lab that can lose packets.
func bridgedPair(t *testing.T, first, second settings) (l *lab.Lab, a, b *end) {
	t.Helper()
	l, hosts := labHosts(t, lab.Config{Bridge: true})
	a, b = hosts[0].spawn(t).open(first), hosts[1].spawn(t).open(second)
	join(a, b)
	return l, a, b
}

// awaitRequests returns once the end has started that many operations.
func (e *end) awaitRequests(count int) {
	e.t.Helper()
	eventually(e.t, "the operations have started", func() bool { return e.stats().Messages.Requests >= count })
}

func (e *end) stats() xnic.Stats {
	e.t.Helper()
	return readStats.must(e.process, none{})
}

// unbatched returns the device's counters without the datagrams of GSO batches, which always
// go through the kernel.
func (e *end) unbatched() device.Stats {
	s := e.stats()
	return withoutGSO(s.Device, s.Link)
}

func withoutGSO(d device.Stats, l link.Stats) device.Stats {
	d.KernelSent -= min(d.KernelSent, l.InTrains)
	d.KernelReceived -= min(d.KernelReceived, l.FromTrains)
	return d
}

// wantCarriedBy checks from the counters which device the packets took, and that long
// messages went in GSO batches just where they should. An AF_XDP endpoint sends through the
// kernel until it knows the next hop.
func (e *end) wantCarriedBy(device xnic.Device) {
	e.t.Helper()
	all := e.stats()
	s := withoutGSO(all.Device, all.Link)
	copies := device != xnic.DeviceDPDK && !e.info.ZeroCopy
	l := all.Link
	heavyLoss := l.Lost > l.PacketsSent/50 // The window may then be too small for a batch.
	wantsGSO := copies && l.BulkSent >= link.Batch && !heavyLoss
	if wantsGSO && l.InTrains == 0 || !copies && l.InTrains > 0 {
		e.t.Errorf("%v sent %d bulk packets, and %d packets in GSO batches", e.info, l.BulkSent, l.InTrains)
	}
	const setUp = 16 // packets, of the handshake and before the next hop is known
	mostly := func(xdp, kernel uint64) bool { return xdp > kernel && xdp+9*setUp > 9*kernel }
	carried := mostly(s.XDPSent, s.KernelSent) && mostly(s.XDPReceived, s.KernelReceived) && s.Redirected >= s.XDPReceived
	if device == xnic.DeviceUDP {
		carried = s.KernelSent > 0 && s.KernelReceived > 0 && s.XDPSent+s.XDPReceived == 0
	}
	if device == xnic.DeviceDPDK {
		carried = s.DPDKSent > 0 && s.DPDKReceived > 0 && s.KernelSent+s.KernelReceived+s.XDPSent+s.XDPReceived == 0
	}
	if !carried || e.info.Device != device {
		e.t.Errorf("%s did not carry the traffic of %v: %+v", device, e.info, s)
	}
}
