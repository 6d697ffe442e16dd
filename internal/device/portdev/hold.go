package portdev

import "github.com/xnic-net/xnic/device"

// A hold keeps a received frame from the port.
type hold struct {
	device  *Device
	token   uintptr
	holders int
}

// Keep implements device.Device. The batch counts as a holder, until the next Receive.
func (d *Device) Keep(datagram *device.Datagram) device.Hold {
	for i := range d.lent {
		l := &d.lent[i]
		if datagram != &d.datagrams[i] || l.frame < 0 || l.hold == nil && d.holds.Out == device.MaxHolds {
			continue
		}
		if l.hold == nil {
			l.hold = d.holds.Get()
			*l.hold = hold{device: d, token: d.port.Keep(l.frame), holders: 1}
		}
		l.hold.holders++
		return l.hold
	}
	return nil
}

func (d *Device) takeBack() {
	for _, l := range d.lent {
		if l.hold != nil {
			l.hold.Release()
		}
	}
	d.datagrams = d.datagrams[:0]
	d.lent = d.lent[:0]
}

// Release implements device.Hold.
func (h *hold) Release() {
	h.holders--
	if h.holders == 0 {
		h.device.port.Release(h.token)
		h.device.holds.Put(h)
	}
}
