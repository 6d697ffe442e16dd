package portdev

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
)

const (
	choreGap = 10 * time.Millisecond
	// answersPerChore bounds the pings and closed ports that are answered in one such gap.
	answersPerChore = 100
	// membershipGap is well within the time after which switches forget a group's member.
	membershipGap = time.Minute
)

// inbox is the state of Receive.
type inbox struct {
	datagrams []device.Datagram
	lent      []loan // for each of those

	others func(port uint16, datagram device.Datagram) bool // see Share

	choresAt, joinAt time.Duration
	answers          int
	scratch          [128]byte // for ARP and neighbour discovery
}

type loan struct {
	frame int // its place in the port's batch, or -1 for a bounce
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
		d.busyAt, d.sentBefore = now, d.stats.DPDKSent
	}
	if now >= d.choresAt {
		d.doChores()
	}
	if nap := int64(min(max((now-d.busyAt)/16, shortNap), longNap)); nap != d.nap.Load() {
		d.nap.Store(nap)
	}
	return d.datagrams
}

func (d *Device) doChores() {
	d.choresAt, d.answers = d.now+choreGap, 0
	if d.err == nil {
		d.err = d.port.Check()
	}
	if d.us.Addr.Is6() && d.now >= d.joinAt {
		d.joinAt = d.now + membershipGap
		d.say(packet.AppendMembership(d.scratch[:0], d.us))
	}
	d.askAgain()
}

func (d *Device) take(index int, frame []byte) {
	var ip packet.IP
	if !ip.Parse(frame) {
		if news, ok := packet.ParseARP(frame); ok {
			d.hear(news)
		}
		return
	}
	// A virtual port also sees what is meant for others.
	ours := ip.Dst == d.us.Addr && packet.MAC(frame) == d.us.MAC
	switch from, to, payload, isUDP := ip.UDP(); {
	case ours && isUDP && to == d.info.Addr.Port():
		d.stats.DPDKReceived++
		d.deliver(device.Datagram{Payload: payload, Peer: netip.AddrPortFrom(ip.Src, from)}, index)
	case ours && isUDP && d.others != nil && d.others(to, device.Datagram{Payload: payload, Peer: netip.AddrPortFrom(ip.Src, from)}):
	case isUDP:
		if ours && d.mayAnswer(&ip) {
			d.answer(ip.AppendPortClosed)
		}
	default:
		d.takeICMP(&ip, ours)
	}
}

func (d *Device) takeICMP(ip *packet.IP, ours bool) {
	var bounce device.Datagram
	switch news, isNews := ip.Discovery(); {
	case isNews:
		d.hear(news)
	case !ours:
	case ip.ParseICMPError(d.us.Addr, &bounce):
		d.deliver(bounce, -1)
	case ip.IsPing() && len(ip.Whole) <= d.config.MTU && d.mayAnswer(ip):
		d.answer(ip.AppendPong)
	}
}

func (d *Device) deliver(datagram device.Datagram, frame int) {
	d.datagrams, d.lent = append(d.datagrams, datagram), append(d.lent, loan{frame: frame})
}

func (d *Device) mayAnswer(ip *packet.IP) bool {
	d.answers++
	return d.answers <= answersPerChore && ip.From[0]&1 == 0 && (ip.Src.IsGlobalUnicast() || ip.Src.IsLinkLocalUnicast())
}

// answer builds a frame that is no longer than the MTU in the port's own memory.
func (d *Device) answer(build func([]byte, packet.Station) []byte) {
	if room := d.port.Frame(); room != nil {
		d.port.Send(len(build(room[:0], d.us)), false)
	}
	d.port.Flush()
}

// Share has Receive offer to take each datagram for another port of the device's address.
// If take declines it, the port is reported closed. The payload's loan ends with the call.
func (d *Device) Share(take func(port uint16, datagram device.Datagram) bool) { d.others = take }
