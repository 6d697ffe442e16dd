package xdpdev

import (
	"cmp"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/device"
)

// surveyInterval spaces the readings of the host's addresses and of the queue count.
const surveyInterval = time.Second

// strays is the state for datagrams that come through the kernel for want of a socket
// on their queue. While there are none, it costs nothing.
type strays struct {
	observer observer
	local    []netip.Addr // what comes from these has not crossed the NIC
	surveyAt time.Duration
}

// markAstray tells the link which datagrams another source port might have brought to
// a ring. If that does not help, the device goes to where they arrive.
func (d *Device) markAstray(batch []device.Datagram) {
	astray := false
	for i := range batch {
		batch[i].RSSMiss = d.missedRing(&batch[i])
		astray = astray || batch[i].RSSMiss
	}
	if astray && d.now >= d.observer.lookAt && !d.config.Ntuple {
		d.follow()
	}
}

func (d *Device) missedRing(datagram *device.Datagram) bool {
	if d.socket == nil || datagram.ICMP != device.NoICMP || len(datagram.Payload) == 0 || datagram.Payload[0]&bpf.ViaKernel != 0 {
		return false
	}
	from := datagram.Peer.Addr().WithZone("")
	if from.IsLoopback() || slices.Contains(d.local, from) {
		return false
	}
	if d.now >= d.surveyAt {
		d.survey()
	}
	return d.info.Queues > 1 && !slices.Contains(d.local, from)
}

// survey keeps the earlier reading of whatever cannot be read.
func (d *Device) survey() {
	d.surveyAt = d.now + surveyInterval
	_ = d.kernel.Net().Do(func() error {
		d.countQueues()
		addrs, err := net.InterfaceAddrs()
		if err != nil {
			return err
		}
		d.local = d.local[:0]
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				d.local = append(d.local, prefix.Addr())
			}
		}
		return nil
	})
}

// follow takes a free queue on which our datagrams keep arriving: as one more if it
// may, and else in place of the one that gets least.
func (d *Device) follow() {
	active := d.active()
	var weakest *queue
	var hits uint64
	if len(active) == len(d.slots) {
		weakest = slices.MinFunc(active, func(a, b *queue) int { return cmp.Compare(a.hits, b.hits) })
		hits = weakest.hits
	}
	wanted, ended := d.observer.look(d.now, d.steered().MissedByQueue, hits, rand.Float64())
	if ended {
		for _, q := range active {
			q.hits = 0
		}
	}
	for _, id := range wanted {
		if d.kernel.Net().Do(func() error { return d.move(weakest, id) }) == nil {
			return
		}
	}
}

// move takes a queue and retires old, if that is not nil.
func (d *Device) move(old *queue, id int) error {
	if old == nil {
		_, err := d.take(id, d.slots[len(d.active())], time.Time{})
		return err
	}
	q, err := d.take(id, old.slot, time.Time{})
	if err != nil {
		return err
	}
	if d.socket == old.socket {
		d.transmitOn(q)
	}
	_ = d.retire(old) // at worst the steering ends with the socket
	return nil
}
