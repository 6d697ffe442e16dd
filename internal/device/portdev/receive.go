package portdev

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
)

const (
	// tickGap spaces the work that is not for any one frame.
	tickGap = 10 * time.Millisecond
	// answersPerTick bounds the pings and closed ports that are answered in one such gap.
	answersPerTick = 100
	// membershipGap is well within the time after which switches forget a group's member.
	membershipGap = time.Minute
)

// inbox is the state of Receive.
type inbox struct {
	datagrams []device.Datagram
	lent      []loan // for each of those

	others func(port uint16, datagram device.Datagram) bool // see Share

	tickAt, joinAt time.Duration
	answers        int
}

type loan struct {
	frame int // its place in the port's batch, or -1 for an ICMP error
	hold  *hold
}

// Receive implements device.Device.
func (d *Device) Receive(now time.Duration) []device.Datagram {
	d.takeBack()
	d.now = now
	frames := d.port.Receive()
	for i, frame := range frames {
		d.take(i, frame)
	}
	if len(frames) > 0 || d.stats.DPDKSent != d.sentBefore { // an answer may be on its way
		d.busyAt = now
		d.sentBefore = d.stats.DPDKSent
	}
	// Reading the mirror is a system call, so it waits for the tick unless an answer is due.
	if d.mirror != nil && (now >= d.tickAt || d.neighbours.resolving.Len() > 0) {
		d.readMirror()
	}
	if now >= d.tickAt {
		d.tick()
	}
	if gap := int64(min(max((now-d.busyAt)/16, minPollGap), maxPollGap)); gap != d.pollGap.Load() {
		d.pollGap.Store(gap)
	}
	return d.datagrams
}

func (d *Device) tick() {
	d.tickAt = d.now + tickGap
	d.answers = 0
	if d.err == nil {
		d.err = d.port.Check()
	}
	if d.self.Addr.Is6() && d.now >= d.joinAt {
		d.joinAt = d.now + membershipGap
		d.sendNow(packet.AppendMembership(d.scratch[:0], d.self))
	}
	for _, p := range d.neighbours.retry(d.now) {
		d.deliver(device.Datagram{Payload: p.frame[p.headerLen:], Peer: p.to, ICMP: device.Unreachable}, -1)
	}
}

func (d *Device) take(index int, frame []byte) {
	var ip packet.IP
	if !ip.Parse(frame) {
		if m, ok := packet.ParseARP(frame); ok {
			d.neighbours.receive(m, d.now)
		}
		return
	}
	// A virtual port also sees what is meant for others.
	ours := ip.Dst == d.self.Addr && packet.MAC(frame) == d.self.MAC
	from, to, payload, isUDP := ip.UDP()
	datagram := device.Datagram{Payload: payload, Peer: netip.AddrPortFrom(ip.Src, from), ECN: ip.Class.ECN()}
	switch {
	case ours && isUDP && to == d.info.Addr.Port():
		d.stats.DPDKReceived++
		d.deliver(datagram, index)
	case ours && isUDP && d.others != nil && d.others(to, datagram):
	case isUDP:
		if ours && d.mayAnswer(&ip) {
			d.answer(ip.AppendPortClosed)
		}
	default:
		d.takeICMP(&ip, ours)
	}
}

func (d *Device) takeICMP(ip *packet.IP, ours bool) {
	var icmp device.Datagram
	m, isDiscovery := ip.Discovery()
	switch {
	case isDiscovery:
		d.neighbours.receive(m, d.now)
	case !ours:
	case ip.ParseICMPError(d.self.Addr, &icmp):
		d.deliver(icmp, -1)
	case ip.IsEchoRequest() && len(ip.Whole) <= d.config.MTU && d.mayAnswer(ip):
		d.answer(ip.AppendEchoReply)
	}
}

func (d *Device) deliver(datagram device.Datagram, frame int) {
	d.datagrams = append(d.datagrams, datagram)
	d.lent = append(d.lent, loan{frame: frame})
}

func (d *Device) mayAnswer(ip *packet.IP) bool {
	d.answers++
	return d.answers <= answersPerTick && ip.From[0]&1 == 0 && (ip.Src.IsGlobalUnicast() || ip.Src.IsLinkLocalUnicast())
}

// answer builds a frame that is no longer than the MTU in the port's own memory.
func (d *Device) answer(build func([]byte, packet.Host) []byte) {
	if room := d.port.FrameAt(0); room != nil {
		d.port.Send(len(build(room[:0], d.self)), false)
	}
	d.port.Flush()
}

// Share implements device.Ports.
func (d *Device) Share(take func(port uint16, datagram device.Datagram) bool) { d.others = take }
