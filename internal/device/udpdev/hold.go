package udpdev

import "github.com/xnic-net/xnic/device"

// A hold owns a buffer that a datagram was received in. While it is unused, it owns
// a spare to exchange for the next.
type hold struct {
	device  *Device
	buffer  []byte
	holders int
}

// Keep implements device.Device.
func (d *Device) Keep(datagram *device.Datagram) device.Hold {
	if h := d.lastHold; h != nil && device.SameBuffer(datagram.Payload, h.buffer) {
		h.holders++
		return h
	}
	for i := range d.in.messages {
		m := &d.in.messages[i]
		if !device.SameBuffer(datagram.Payload, m.buffer) || d.holds.Out == device.MaxHolds {
			continue
		}
		h := d.holds.Get()
		spare := h.buffer
		if spare == nil {
			spare = make([]byte, len(m.buffer))
		}
		*h = hold{device: d, buffer: m.buffer, holders: 1}
		d.lastHold = h
		m.point(spare)
		return h
	}
	return nil
}

// Release implements device.Hold.
func (h *hold) Release() {
	h.holders--
	if h.holders > 0 {
		return
	}
	if h.device.lastHold == h {
		h.device.lastHold = nil
	}
	h.device.holds.Put(h)
}
