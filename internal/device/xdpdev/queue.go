package xdpdev

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/device/xdpdev/ntuple"
	"github.com/xnic-net/xnic/xdp"
)

const (
	// A retired queue stays open for retireGrace, since a frame that the program has
	// redirected may still be on its way, and for up to retireLimit to finish sending.
	retireGrace = 20 * time.Millisecond
	retireLimit = time.Second
)

// A queue is a socket on one of the interface's queues.
type queue struct {
	socket *xdp.Socket
	id     int
	claim  claim
	slot   slot
	rule   *ntuple.Rule // nil if there is none
	hits   uint64       // frames received since the observer last looked

	retired   bool // it gets no new frames, and is closed once it is empty
	retiredAt time.Duration

	held  int          // frames that Keep holds
	unmap func() error // set when it is closed, for the last hold to call
}

// take opens a queue and steers our address to it, in the device's namespace. If
// another has it, the error is ErrNoQueue.
func (d *Device) take(id int, s slot, deadline time.Time) (q *queue, err error) {
	q = &queue{id: id, slot: s}
	if q.claim, err = claimQueue(d.port.Index, id); err != nil {
		return nil, err
	}
	if q.socket, err = d.bind(id, deadline); err != nil {
		return nil, errors.Join(err, q.claim.release())
	}
	d.queues = append(d.queues, q)
	if err := d.steer(q); err != nil {
		return nil, errors.Join(err, d.retire(q), d.closeQueue(q))
	}
	d.kernel.Wake() // a Sleep that has begun does not watch the new socket
	return q, nil
}

// bind follows a claim, so a socket that holds the queue is being released, or is not xnic's.
func (d *Device) bind(id int, deadline time.Time) (*xdp.Socket, error) {
	cfg := xdp.Config{
		Interface: d.port.Index, Queue: id, NoWait: true, MaxFrame: d.headerLen + d.info.MaxPayload,
		ForceCopy: d.config.ForceCopy || d.program.Mode() != bpf.Native, BusyPoll: d.config.BusyPoll,
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 16*time.Millisecond) {
		late := time.Now().After(deadline)
		socket, err := xdp.Open(cfg)
		switch {
		case !errors.Is(err, unix.EBUSY):
			return socket, err
		case late:
			return nil, ErrNoQueue
		}
		time.Sleep(pause)
	}
}

func (d *Device) steer(q *queue) (err error) {
	target := ntuple.Queue{Interface: d.port.Index, MAC: d.port.MAC, ID: q.id, Of: d.info.Queues}
	if d.config.Ntuple {
		if q.rule, err = ntuple.Steer(target, d.info.Addr); err != nil {
			return err
		}
	} else {
		_ = ntuple.Sweep(target) // a rule that stays does us no harm
	}
	err = d.program.Steer(bpf.UDP(d.info.Addr), bpf.Target{
		FD: q.socket.FD(), Queue: q.id, MaxFrame: d.headerLen + d.info.MaxPayload, VLAN: d.port.VLAN, MAC: d.station,
	})
	if err != nil {
		return err
	}
	return q.slot.fill(q.socket.FD())
}

// retire leaves the queue's future frames to the kernel.
func (d *Device) retire(q *queue) error {
	q.retired, q.retiredAt = true, d.now
	d.unsettled.Store(true)
	err := d.program.Unsteer(q.id)
	if q.rule != nil {
		err = errors.Join(err, d.kernel.Net().Do(q.rule.Remove))
	}
	if err != nil {
		return fmt.Errorf("give up queue %d: %w", q.id, err)
	}
	return nil
}

// spent reports whether a retired queue, whose ring is empty, may be closed.
func (q *queue) spent(now time.Duration) bool {
	age := now - q.retiredAt
	return age >= retireLimit || age >= retireGrace && !q.socket.Flush()
}

// closeQueue leaves the frames mapped while any is held.
func (d *Device) closeQueue(q *queue) (err error) {
	q.addCounts(&d.past)
	d.queues = slices.DeleteFunc(d.queues, func(other *queue) bool { return other == q })
	d.unsettled.Store(len(d.active()) < len(d.queues))
	if q.held == 0 {
		err = q.socket.Close()
	} else {
		q.unmap, err = q.socket.Detach()
	}
	return errors.Join(err, q.claim.release())
}
