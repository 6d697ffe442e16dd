package xdpdev

import (
	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/device"
)

// counters makes totals of counts that end with their socket or program.
type counters struct {
	past      device.Stats // of the sockets and programs that are gone
	malformed uint64
}

// Stats implements device.Device.
func (d *Device) Stats() device.Stats {
	stats := d.past
	for _, q := range d.queues {
		q.addCounts(&stats)
	}
	steered, kernel := d.steered(), d.kernel.Stats()
	stats.Redirected += steered.Redirected
	stats.Missed += steered.Missed
	stats.KernelSent, stats.KernelReceived = kernel.KernelSent, kernel.KernelReceived
	stats.XDPReceived -= d.malformed
	stats.SendDropped += kernel.SendDropped
	stats.ReceiveDropped += kernel.ReceiveDropped + d.malformed
	return stats
}

func (q *queue) addCounts(stats *device.Stats) {
	socket, _ := q.socket.Stats() // with an error come the counts kept in this process
	stats.XDPSent += socket.Sent
	stats.XDPReceived += socket.Received
	stats.SendDropped += socket.SendDropped
	stats.ReceiveDropped += socket.ReceiveDropped
	if q.retired { // the program no longer tells
		stats.Redirected += socket.Received + socket.ReceiveDropped
	}
}

// steered returns the program's counts, or zeros if it has none for us.
func (d *Device) steered() (counts bpf.Counters) {
	if d.program != nil {
		counts, _ = d.program.Counters(bpf.UDP(d.info.Addr))
	}
	return counts
}
