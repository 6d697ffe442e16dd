package xdpdev

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/xdp"
)

const (
	// kernelInterval spaces the system calls on a quiet kernel socket.
	kernelInterval = 250 * time.Microsecond
	// Every Receive polls that socket for kernelLinger after its last datagram. After a GSO
	// batch doorbellLinger is enough, because the doorbell announces the next.
	kernelLinger   = time.Millisecond
	doorbellLinger = 50 * time.Microsecond
)

// A fallback is the kernel socket, with the decision when to spend a system call on reading it.
type fallback struct {
	socket    *udpdev.Device
	doorbells []*bpf.Doorbell // one for each NIC that has a queue
	// expectsReply says that a datagram has gone to a peer for whose answer no doorbell will ring.
	expectsReply bool

	waiting    []device.Datagram // taken from the socket, and not yet returned
	passedOver bool              // a poll that was due has been put off for the rings
	ringTurns  int               // how many batches from the rings may go before them

	polledAt, pollUntil time.Duration
	slept               atomic.Bool // set by sleep, cleared by poll
}

func (f *fallback) due(now time.Duration) bool {
	return now-f.polledAt >= kernelInterval || now < f.pollUntil || f.expectsReply || f.slept.Load() || f.ringing()
}

func (f *fallback) ringing() bool { return slices.ContainsFunc(f.doorbells, (*bpf.Doorbell).Ringing) }

// poll reads the socket into waiting. rings is how many AF_XDP rings the device reads.
func (f *fallback) poll(now time.Duration, rings int) {
	f.polledAt = now
	if f.slept.Load() {
		f.slept.Store(false)
	}
	if f.ringing() {
		for _, doorbell := range f.doorbells {
			doorbell.Answer()
		}
		f.pollUntil = max(f.pollUntil, now+doorbellLinger)
	}
	if f.expectsReply {
		f.expectsReply = false
		f.pollUntil = now + kernelLinger
	}
	f.waiting = f.socket.Receive(now)
	if len(f.waiting) == 0 {
		return
	}
	f.pollUntil = now + kernelLinger
	if meantForKernel(f.waiting[0].Payload) {
		f.pollUntil = now + doorbellLinger
	}
	f.ringTurns = 1
	if f.waiting[len(f.waiting)-1].ICMP != device.NoICMP {
		// A peer's last packets must be processed before the error that says it has gone.
		f.ringTurns = rings * xdp.ReceiveFrames / receiveBatch
	}
}

// meantForKernel reports whether the sender has marked a datagram for the program to pass.
func meantForKernel(payload []byte) bool { return len(payload) > 0 && payload[0]&bpf.ViaKernel != 0 }

// yieldToRings reports whether one more batch from the rings may go before what is waiting.
func (f *fallback) yieldToRings() bool {
	f.ringTurns--
	return f.ringTurns >= 0
}

func (f *fallback) takeWaiting() []device.Datagram {
	batch := f.waiting
	f.waiting = nil
	return batch
}

func (f *fallback) sleep(timeout time.Duration) {
	f.socket.Sleep(timeout)
	f.slept.Store(true)
}

// replaceDoorbell closes the old one. Either may be nil.
func (f *fallback) replaceDoorbell(old, doorbell *bpf.Doorbell) {
	if old != nil {
		f.doorbells = slices.DeleteFunc(f.doorbells, func(other *bpf.Doorbell) bool { return other == old })
		_ = old.Close() // it fails only for memory that is not mapped
	}
	if doorbell != nil {
		f.doorbells = append(f.doorbells, doorbell)
	}
}
