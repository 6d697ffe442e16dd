package xdpdev

import (
	"errors"
	"time"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/xdpdev/ntuple"
	"github.com/xnic-net/xnic/xdp"
)

const (
	// A retired queue stays open for retireGrace, since a frame that the program has
	// redirected may still be on its way, and for up to retireLimit to finish sending.
	retireGrace = 20 * time.Millisecond
	retireLimit = time.Second
)

// A queue is a socket on one of the interface's queues. The worker opens and closes the
// socket, and in between only the data path calls it.
type queue struct {
	socket *xdp.Socket
	id     int
	quota  *bpf.Quota // nil in copy mode

	// These belong to the data path.
	hits      uint64 // frames received since the miss tracker last looked
	unrenewed int    // frames received since the quota was renewed
	held      int    // frames that Keep holds
	retired   bool   // the program no longer steers to it
	draining  bool   // it has been retired for retireGrace
	drained   bool   // its ring has been found empty since then
	removed   bool   // the socket is the worker's to close
	retiredAt time.Duration
	unmap     func() error // set once the socket is closed, for the last hold to call

	// These belong to the attachment.
	claim   claim
	slot    slot
	rule    *ntuple.Rule // nil if there is none
	steered bool         // guarded by attachment.mu
}

// advance moves a retired queue towards its end, and reports whether it may be closed.
func (q *queue) advance(now time.Duration) bool {
	age := now - q.retiredAt
	q.draining = q.retired && age >= retireGrace
	return q.drained && (age >= retireLimit || !q.socket.Flush())
}

// close is the worker's, and may wait for the kernel. If frames are held, it leaves them
// mapped and returns the function for closed to call.
func (q *queue) close(framesHeld bool) (unmap func() error, err error) {
	if framesHeld {
		unmap, err = q.socket.Detach()
	} else {
		err = q.socket.Close()
	}
	return unmap, errors.Join(err, q.release())
}

// release frees what the queue has besides its socket.
func (q *queue) release() error {
	if q.quota == nil {
		return q.claim.release()
	}
	return errors.Join(q.quota.Close(), q.claim.release())
}

// renewQuota is due whenever a batch's worth of frames has come, and now and then for those that were held.
func (q *queue) renewQuota() {
	q.unrenewed = 0
	if q.quota != nil {
		q.quota.Renew(q.socket)
	}
}

// closed takes the result of close.
func (q *queue) closed(unmap func() error) {
	q.unmap = unmap
	if q.held == 0 && unmap != nil {
		_ = unmap() // it fails only for memory that is not mapped
	}
}

func (q *queue) releaseHeld(frame xdp.Frame) {
	q.held--
	if q.removed {
		q.closed(q.unmap)
	} else {
		q.socket.Release(frame)
	}
}

// addCounts adds the socket's counters to stats, and returns how many frames were redirected to it.
func (q *queue) addCounts(stats *device.Stats) (redirected uint64) {
	socket, _ := q.socket.Stats() // with an error come the counts kept in this process
	stats.XDPSent += socket.Sent
	stats.XDPReceived += socket.Received
	stats.SendDropped += socket.SendDropped
	stats.ReceiveDropped += socket.ReceiveDropped
	return socket.Received + socket.ReceiveDropped
}
