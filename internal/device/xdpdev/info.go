package xdpdev

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/xnic-net/xnic/device"
)

// Info implements device.Device.
func (d *Device) Info() device.Info {
	c := &d.control
	info := c.info
	if !c.wildcard {
		c.nics[0].describe(&info)
		info.Queues = c.nics[0].queues
		return info
	}
	for _, n := range c.nics {
		info.Interfaces = append(info.Interfaces, n.interfaces()...)
		if info.Attach == "" && n.hasQueue {
			info.Interface = n.demand.name
			n.describe(&info)
		}
	}
	return info
}

func (n *nic) describe(info *device.Info) {
	info.Attach = string(n.bound.mode)
	info.Queue = n.queue
	info.ZeroCopy = n.zeroCopy
	info.WhyCopyMode = n.whyCopyMode
	if n.whyNoQueue != nil {
		info.WhyCopyMode = fmt.Sprintf("the kernel carries everything for now: %s: %v", n.bound.port.Name, n.whyNoQueue)
	}
	wanted := n.control.config.BusyPoll || n.zeroCopy && n.bound.placement.PollDriver
	if wanted && n.rings.tx != nil {
		_, info.WhyNoBusyPoll = n.rings.tx.BusyPoll()
	}
}

// interfaces describes the NIC of a wildcard address. It leaves out what has not been decided yet.
func (n *nic) interfaces() (all []device.Interface) {
	d := &n.demand
	own := device.Interface{Name: d.name}
	switch {
	case n.hasQueue:
		own.Addrs = slices.Clone(n.bound.addrs)
		own.XDP = true
		own.Reason = n.whyCopyMode
		own.Attach = string(n.bound.mode)
		own.ZeroCopy = n.zeroCopy
		own.Queue = n.queue
	case d.removed:
		own.Reason = "the interface has been removed"
	case len(d.wanted) == 0:
		own.Reason = "no peer uses it any more"
	case n.host.hasPort && n.whyNoQueue != nil:
		own.Addrs = slices.Clone(n.host.addrs)
		own.Reason = n.whyNoQueue.Error()
	}
	if own.Name != "" && (own.XDP || own.Reason != "") {
		all = append(all, own)
	}
	for _, r := range d.refused {
		all = append(all, device.Interface{Name: d.name, Addrs: []netip.Addr{r.addr}, Reason: r.why.Error()})
	}
	return all
}

// announce tells Config.OnInterface what the NIC has, if that has changed.
func (n *nic) announce() {
	tell := n.control.config.OnInterface
	if tell == nil || !n.control.wildcard {
		return
	}
	all := n.interfaces()
	text := fmt.Sprint(all)
	if text == n.announced {
		return
	}
	n.announced = text
	for _, i := range all {
		tell(i)
	}
}

// Stats implements device.Device.
func (d *Device) Stats() device.Stats {
	stats := d.kernel.socket.Stats()
	for _, n := range d.control.nics {
		own := n.rings.stats()
		steered := n.attachment.counters(n.rings.queues)
		stats.XDPSent += own.XDPSent
		stats.XDPReceived += own.XDPReceived
		stats.SendDropped += own.SendDropped
		stats.ReceiveDropped += own.ReceiveDropped
		stats.Redirected += own.Redirected + steered.Redirected
		stats.Missed += steered.Missed
	}
	return stats
}
