// Package xdp sends and receives raw Ethernet frames through an AF_XDP socket.
//
// A socket is bound to one queue of one interface, and receives what an XDP
// program redirects to it; package bpf has such a program. Attach the program
// first, since drivers in zero-copy mode do not even send without one.
//
// Frames lie in memory shared with the kernel, the UMEM, and each has one owner:
//
//	free list --Alloc--> caller --Send--> kernel --completion--> free list
//	kernel --Receive--> caller --Release--> kernel
//
// The caller may hold a frame for as long as it likes, may Send a received frame
// and may Release one that it did not send. A socket is for one goroutine at a
// time. Receive, Alloc, Send, Release and Flush neither block nor allocate.
package xdp

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// ErrRemoved is the failure of a socket whose interface no longer exists.
var ErrRemoved = errors.New("xdp: the interface was removed; open a new socket when it is back")

var errClosed = fmt.Errorf("xdp: %w", os.ErrClosed)

// A Socket is an AF_XDP socket with a UMEM of its own.
type Socket struct {
	rings
	umem   umem
	kernel kernel
	fd     int
	err    error

	zeroCopy      bool
	whyCopyMode   string
	busyPoll      bool
	whyNoBusyPoll string

	inFlight     int // frames sent and not yet completed
	borrowed     int // receive frames that have left the ring and are not back in the fill ring
	quietFlushes int // calls since the last kick in zero-copy mode
	futileKicks  int // successive successful kicks after which the kernel had taken nothing
	stats        Stats
	touched      byte // keeps the compiler from dropping the reads of Spin
}

// Stats holds a socket's counters.
type Stats struct {
	Sent     uint64 // frames queued by Send
	Received uint64 // frames returned by Receive

	SendDropped    uint64 // frames that the driver refused, as it does with no carrier
	ReceiveDropped uint64 // frames that were too long, or found no buffer
	// Invalid counts descriptors that either side rejected. It stays at zero
	// unless this package or the driver has a bug.
	Invalid uint64

	// The kernel's own counts, which say why frames were dropped.
	ReceiveRingFull uint64 // the part of ReceiveDropped that found no slot in the ring
	FillRingEmpty   uint64 // times that the kernel looked for a buffer in vain
}

// FD returns the descriptor, for an XSKMAP or for poll. The socket still owns it.
// It is readable from the arrival of a frame until Receive has returned none.
func (s *Socket) FD() int { return s.fd }

// ZeroCopy reports whether the kernel confirmed zero-copy mode, and if not, why.
func (s *Socket) ZeroCopy() (on bool, whyNot string) { return s.zeroCopy, s.whyCopyMode }

// Err returns nil until the socket has failed for good, and then the cause.
// A link that is down is no failure: what was sent waits for it to come back.
func (s *Socket) Err() error { return s.err }

// Check is like Err, but first asks the kernel. Only so does a socket that is not
// sending learn that its interface is gone, for poll reports nothing.
func (s *Socket) Check() error {
	if s.err == nil && s.kernel.unbound() {
		s.err = ErrRemoved
	}
	return s.err
}

// Stats returns the counters. It contends with transmission for a lock in the
// kernel, so call it rarely. With an error come the counts kept in this process.
func (s *Socket) Stats() (Stats, error) {
	stats := s.stats
	var counted unix.XDPStatistics
	if err := getOption(s.fd, unix.XDP_STATISTICS, &counted); err != nil {
		return stats, fmt.Errorf("xdp: read statistics: %w", err)
	}
	stats.ReceiveDropped += counted.Rx_dropped + counted.Rx_ring_full
	stats.ReceiveRingFull = counted.Rx_ring_full
	stats.FillRingEmpty = counted.Rx_fill_ring_empty_descs
	stats.Invalid += counted.Rx_invalid_descs + counted.Tx_invalid_descs
	return stats, nil
}

// Close releases the queue and unmaps all frames, those that the caller holds
// included. Frames that the kernel has not yet taken are lost.
func (s *Socket) Close() error {
	unmap, err := s.Detach()
	return errors.Join(err, unmap())
}

// Detach is Close, but what Bytes has returned stays readable until unmap is called.
func (s *Socket) Detach() (unmap func() error, err error) {
	if s.fd < 0 {
		return func() error { return nil }, errClosed
	}
	// A ring that stayed mapped would keep the socket, and so the queue, alive.
	err = errors.Join(s.unmap(), unix.Close(s.fd))
	mapping := s.umem.mapping
	s.fd = -1
	s.err = errClosed
	s.inFlight = 0
	s.umem = umem{}
	return func() error { return unix.Munmap(mapping) }, err
}
