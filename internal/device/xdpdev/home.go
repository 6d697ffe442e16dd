package xdpdev

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/xnic-net/xnic/bpf"
)

const (
	// releaseWait bounds the wait for sockets that were closed, or whose process was
	// killed. The kernel frees their queues from a work item, usually in milliseconds.
	releaseWait = time.Second
	// claimWait covers a claim that a dying process, or a child before its exec, still has.
	claimWait = 20 * time.Millisecond
	// A device that has lost its queue tries again after a pause that doubles. No datagram
	// moves during an attempt, so it waits only shareWait for the program.
	firstHomeGap = time.Second
	longHomeGap  = 16 * time.Second
	shareWait    = 20 * time.Millisecond
)

// ErrNoQueue says that other endpoints have taken all of an interface's queues.
var ErrNoQueue = errors.New("no free queue")

// settle joins the program on d.port, and takes the lowest free queue.
func (d *Device) settle(patient bool) error {
	if err := d.attach(patient); err != nil {
		return err
	}
	d.countQueues() // some drivers give up queues to XDP
	var deadline time.Time
	if patient {
		deadline = time.Now().Add(releaseWait)
	}
	q, err := d.takeLowest(deadline)
	if patient && errors.Is(err, ErrNoQueue) {
		time.Sleep(claimWait)
		q, err = d.takeLowest(deadline)
	}
	if err == nil {
		d.transmitOn(q)
	}
	return err
}

func (d *Device) attach(patient bool) error {
	modes, err := attachModes(d.config.Attach, d.port)
	if err != nil {
		return err
	}
	if patient {
		d.program, err = bpf.Share(d.port.Index, modes...)
	} else {
		d.program, err = bpf.ShareWithin(shareWait, d.port.Index, modes...)
	}
	if err != nil {
		return err
	}
	d.info.Attach, d.station = string(d.program.Mode()), slices.Clone(d.stationMAC())
	d.bell, err = d.program.Bell(bpf.UDP(d.info.Addr))
	// A NIC below the program would merge short datagrams too, which it would take for one.
	return errors.Join(err, d.kernel.Merge(!d.port.GenericOnly))
}

// stationMAC returns what tells our frames from others' on a port that is not the
// address's own interface, or else nil.
func (d *Device) stationMAC() net.HardwareAddr {
	if d.port.Index == d.port.Owner.Index {
		return nil
	}
	return d.port.Owner.MAC[:]
}

// countQueues keeps the earlier count if there is no new one to be had.
func (d *Device) countQueues() {
	queues := d.port.Queues
	if port, err := d.routes.Port(d.addr); err == nil && port.Index == d.port.Index {
		queues = port.Queues
	}
	if d.port.Kind == "veth" && d.info.Attach == string(Generic) {
		queues = 1 // such a program sees every frame on queue 0
	}
	d.info.Queues = max(queues, 1)
}

func (d *Device) takeLowest(deadline time.Time) (*queue, error) {
	for id := range d.info.Queues {
		if q, err := d.take(id, d.slots[0], deadline); !errors.Is(err, ErrNoQueue) {
			return q, err
		}
	}
	remedy := "`ethtool -L` adds more"
	switch {
	case d.port.GenericOnly:
		remedy = "an address on a NIC would have that NIC's queues"
	case d.info.Queues < d.port.Queues:
		remedy = "native attach mode would give more"
	}
	return nil, fmt.Errorf("%w: the interface has %d, all in use by AF_XDP sockets; %s", ErrNoQueue, d.info.Queues, remedy)
}

// transmitOn makes q the queue that sends, and the one that Info tells of.
func (d *Device) transmitOn(q *queue) {
	d.dropSpare()
	d.socket, d.info.Queue = q.socket, q.id
	d.info.ZeroCopy, d.info.WhyCopyMode = q.socket.ZeroCopy()
	if d.program.Mode() == bpf.Generic {
		d.info.WhyCopyMode = "the program is attached in generic mode: " + d.whyGeneric()
	}
}

func (d *Device) whyGeneric() string {
	switch modes, _ := attachModes(d.config.Attach, d.port); {
	case d.port.GenericOnly:
		return fmt.Sprintf("%s is a %s with no single NIC below it to attach to", d.port.Name, d.port.Kind)
	case d.config.Attach == Generic:
		return "it was asked for"
	case modes[0] == bpf.Generic:
		return "that is the faster on a veth with one queue"
	}
	return d.program.WhyNotNative()
}

// leave retires every queue, and lets go of the program.
func (d *Device) leave() (err error) {
	d.past.Missed += d.steered().Missed
	d.dropSpare()
	d.socket, d.observer = nil, observer{}
	for _, q := range d.active() {
		err = errors.Join(err, d.retire(q), q.slot.vacate())
	}
	if d.bell != nil {
		err = errors.Join(err, d.bell.Close())
		d.bell = nil
	}
	if d.program != nil {
		err = errors.Join(err, d.program.Close())
		d.program = nil
	}
	return err
}

// rehome moves the device to d.port. While it cannot, the kernel socket carries
// everything, and Info says why.
func (d *Device) rehome() {
	_ = d.leave() // the old interface may be gone, with all that there was to undo
	d.homeGap = min(max(2*d.homeGap, firstHomeGap), longHomeGap)
	d.homeAt = d.now + d.homeGap
	if err := d.kernel.Net().Do(func() error { return d.settle(false) }); err != nil {
		_ = d.leave()
		d.info.ZeroCopy, d.info.WhyCopyMode = false, fmt.Sprintf("the kernel carries everything for now: %s: %v", d.port.Name, err)
		return
	}
	d.homeGap, d.homeAt = 0, d.now+firstHomeGap
}

// active returns the queues that are not retired.
func (d *Device) active() []*queue {
	return slices.DeleteFunc(slices.Clone(d.queues), func(q *queue) bool { return q.retired })
}
