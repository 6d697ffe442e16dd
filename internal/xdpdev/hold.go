package xdpdev

import (
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/xdp"
)

// A hold keeps a received frame from the fill ring.
type hold struct {
	device  *Device
	frame   xdp.Frame
	holders int
}

// holds is the state of Keep.
type holds struct {
	kept     [receiveBatch]*hold // of the frames that the last Receive lent, each of which counts as a holder
	holdPool pool.Pool[hold]
	unmap    func() error // set by Close, for the last hold to call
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
			*d.kept[i] = hold{d, d.frames[i], 1}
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
			d.socket.Release(f)
		}
	}
	d.lent = 0
}

// Release implements device.Hold.
func (h *hold) Release() {
	if h.holders--; h.holders > 0 {
		return
	}
	d := h.device
	d.holdPool.Put(h)
	switch {
	case d.unmap == nil:
		d.socket.Release(h.frame)
	case d.holdPool.Out == 0:
		_ = d.unmap() // it fails only for memory that is not mapped
	}
}

// closeSocket leaves the frames mapped while any is held.
func (d *Device) closeSocket() (err error) {
	if d.takeBack(); d.holdPool.Out == 0 {
		return d.socket.Close()
	}
	d.unmap, err = d.socket.Detach()
	return err
}
