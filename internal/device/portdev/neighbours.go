package portdev

import (
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/device/packet"
)

const (
	// Strangers can make the device look for any address, so all of this is bounded.
	maxNeighbours = 1 << 16
	maxSought     = 4096
	maxParcels    = 4096 // in all
	ownParcels    = 16   // for one neighbour

	// A question is repeated after firstQuestionGap, which doubles, for 2.5 s in all.
	firstQuestionGap = 10 * time.Millisecond
	questions        = 8

	// trusted is how long SendTo relies on an answer without asking again.
	trusted = time.Second
)

// neighbours maps the link's IP addresses to Ethernet's.
type neighbours struct {
	known   map[netip.Addr]*neighbour
	sought  list.List[neighbour]
	parcels int
}

type neighbour struct {
	addr    netip.Addr
	mac     packet.MAC
	found   bool
	heardAt time.Duration
	version int // changes with mac, and when the table forgets it

	node    list.Node[neighbour] // in sought
	asked   int
	askAt   time.Duration
	waiting []parcel
}

// A parcel is a frame that waits for its destination's Ethernet address.
type parcel struct {
	frame     []byte
	headerLen int
	to        netip.AddrPort
}

func (d *Device) hopTo(addr netip.Addr) *neighbour {
	if gateway := d.config.Gateway; gateway.IsValid() && !gateway.Contains(addr) {
		addr = gateway.Addr()
	}
	return d.neighbour(addr)
}

func (d *Device) neighbour(addr netip.Addr) *neighbour {
	n := d.known[addr]
	if n != nil {
		return n
	}
	for _, other := range d.known { // any will do: one that is in use is found again
		if len(d.known) < maxNeighbours {
			break
		}
		d.stats.SendDropped += uint64(len(other.waiting))
		d.settle(other)
		delete(d.known, other.addr)
	}
	n = &neighbour{addr: addr}
	d.known[addr] = n
	return n
}

func (d *Device) keepFor(n *neighbour, p parcel) {
	p.frame = slices.Clone(p.frame) // before a question takes its place
	if d.seek(n); !n.node.Linked() || len(n.waiting) == ownParcels || d.parcels == maxParcels {
		d.stats.SendDropped++
		return
	}
	n.waiting = append(n.waiting, p)
	d.parcels++
}

// seek starts asking for a neighbour. An address that it has serves meanwhile.
func (d *Device) seek(n *neighbour) {
	if !n.node.Linked() && d.sought.Len() < maxSought {
		n.asked = 0
		d.sought.PushBack(&n.node, n)
		d.ask(n)
	}
}

func (d *Device) ask(n *neighbour) {
	n.asked, n.askAt = n.asked+1, d.now+firstQuestionGap<<n.asked
	d.say(packet.AppendQuestion(d.scratch[:0], d.us, n.addr))
}

// askAgain repeats the questions that are due, and bounces what has waited in vain.
func (d *Device) askAgain() {
	for n, next := d.sought.Front(), (*neighbour)(nil); n != nil; n = next {
		switch next = n.node.Next(); {
		case d.now < n.askAt:
		case n.asked < questions:
			d.ask(n)
		default:
			for _, p := range n.waiting {
				d.deliver(device.Datagram{Payload: p.frame[p.headerLen:], Peer: p.to, ICMP: device.Unreachable}, -1)
			}
			d.settle(n)
			delete(d.known, n.addr)
		}
	}
}

// settle ends the search for a neighbour, and has its paths look it up again.
func (d *Device) settle(n *neighbour) {
	n.node.Unlink()
	d.parcels -= len(n.waiting)
	n.waiting = nil
	n.version++
}

// hear learns of those that we know or that ask for us, as RFC 826 has it, and answers.
func (d *Device) hear(news packet.News) {
	asked, from := news.Wanted == d.us.Addr, news.Of.Addr
	if news.Of.MAC == d.us.MAC || from.Is4() != d.us.Addr.Is4() {
		return
	}
	if asked && from != d.us.Addr {
		d.say(packet.AppendAnswer(d.scratch[:0], d.us, news.Of))
	}
	if !asked && d.known[from] == nil || from.IsUnspecified() {
		return
	}
	n := d.neighbour(from)
	n.mac, n.found, n.heardAt = news.Of.MAC, true, d.now
	for _, p := range n.waiting {
		copy(p.frame, n.mac[:])
		if d.say(p.frame) {
			d.stats.DPDKSent++
		} else {
			d.stats.SendDropped++
		}
	}
	d.settle(n)
}
