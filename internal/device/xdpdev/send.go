package xdpdev

// canSendDirectly reports whether there is a socket to transmit on.
func (d *Device) canSendDirectly() bool { return d.socket != nil }

// frame lends the whole of the spare frame, or returns nil if none is free.
func (d *Device) frame() []byte {
	if d.spareBytes == nil && d.socket != nil {
		var ok bool
		if d.spare, ok = d.socket.Alloc(); ok {
			d.spareBytes = d.socket.Bytes(d.spare)
		}
	}
	return d.spareBytes
}

// send queues the first n bytes of the frame just lent.
func (d *Device) send(n int) {
	// Only a socket that has failed for good refuses, and Err reports that.
	if d.socket.Send(d.spare, n) == nil {
		d.spareBytes = nil
	}
}

// dropSpare comes before the transmit socket changes.
func (d *Device) dropSpare() {
	if d.spareBytes != nil {
		d.socket.Release(d.spare)
		d.spareBytes = nil
	}
}
