package progress

import (
	"time"

	"github.com/xnic-net/xnic/device"
)

// lazyReceiveInterval is how often the device is polled while every peer is in shared memory.
// A system call takes longer than a message does there.
const lazyReceiveInterval = 250 * time.Microsecond

// maxPollsArmed is how many polls after a sleep show that the next is not near.
const maxPollsArmed = 32

// A poller polls a loop's two sources of work, the device and shared memory, and flushes the device.
type poller struct {
	device     device.Device
	hub        *Hub
	polledAt   time.Duration
	receiveAt  time.Duration // when a lazy receive next polls the device
	pollsArmed int           // how many more polls the device stays armed for a sleep
	unflushed  bool          // the device wants another Flush
}

// onStep comes before each step.
func (p *poller) onStep(now time.Duration) {
	p.polledAt = now
	if p.pollsArmed > 0 {
		p.pollsArmed--
		if p.pollsArmed == 0 {
			p.device.StayAwake()
		}
	}
}

// receiveDue reports whether the device is to be polled although no connection uses it.
func (p *poller) receiveDue(now time.Duration) bool { return !p.hub.Polling() || now >= p.receiveAt }

func (p *poller) receive(now time.Duration) []device.Datagram {
	datagrams := p.device.Receive(now)
	p.receiveAt = 0
	if len(datagrams) == 0 {
		p.receiveAt = now + lazyReceiveInterval
	}
	return datagrams
}

func (p *poller) flush() { p.unflushed = p.device.Flush() }

// pause passes the time between two idle polls. It watches the source that is likelier to have work next.
func (p *poller) pause() {
	if p.hub.Polling() {
		p.hub.Spin()
	} else {
		p.device.Spin()
	}
}

func (p *poller) onSleep() { p.pollsArmed = 0 }

// onWake has the next poll ask the device, which may be what ended the sleep.
func (p *poller) onWake() {
	p.receiveAt = 0
	p.pollsArmed = maxPollsArmed
}
