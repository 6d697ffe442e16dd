package xdpdev

import (
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/xdp"
)

// A hold keeps a received frame from the fill ring.
type hold struct {
	device  *Device
	queue   *queue
	frame   xdp.Frame
	holders int
}

// holds is the state of Keep.
type holds struct {
	kept     [receiveBatch]*hold // of the frames that the last Receive lent, each of which counts as a holder
	holdPool pool.Pool[hold]
}

// Keep implements device.Device.
func (d *Device) Keep(datagram *device.Datagram) device.Hold {
	for i := range d.lent {
		if datagram != &d.datagrams[i] {
			continue
		}
		if d.kept[i] == nil {
			if d.holdPool.Out == device.MaxHolds {
				return nil
			}
			d.kept[i] = d.holdPool.Get()
			*d.kept[i] = hold{d, d.lender, d.frames[i], 1}
			d.lender.held++
		}
		d.kept[i].holders++
		return d.kept[i]
	}
	return d.kernel.Keep(datagram)
}

// takeBack ends the loans of the last Receive.
func (d *Device) takeBack() {
	for i, f := range d.frames[:d.lent] {
		if h := d.kept[i]; h != nil {
			d.kept[i] = nil
			h.Release()
		} else {
			d.lender.socket.Release(f)
		}
	}
	d.lent = 0
}

// Release implements device.Hold.
func (h *hold) Release() {
	if h.holders--; h.holders > 0 {
		return
	}
	q, frame := h.queue, h.frame
	h.device.holdPool.Put(h)
	q.held--
	switch {
	case q.unmap == nil:
		q.socket.Release(frame)
	case q.held == 0:
		_ = q.unmap() // it fails only for memory that is not mapped
	}
}
