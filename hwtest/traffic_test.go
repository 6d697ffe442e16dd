package hwtest

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic"
)

// A step is what an end does with one window of messages.
type step string

const (
	sendStep    step = "send"
	receiveStep step = "receive"
)

// A script is one end's part in an exchange: it takes the steps for each window of
// sizes in turn. The content of a message follows from its place in the script.
type script struct {
	Peer   int
	Sizes  []int
	Window int // default 1
	Steps  []step
}

var follow = newRole("follow", (*agent).follow)

func (a *agent) follow(s script) (none, error) {
	window := cmp.Or(s.Window, 1)
	room := slices.Max(s.Sizes) + 1
	// Mapped memory has no shadow under the race detector, which the largest message could not afford.
	memory, err := unix.Mmap(-1, 0, window*room, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_POPULATE)
	if err != nil {
		return none{}, err
	}
	buffers := slices.Collect(slices.Chunk(memory, room))
	tag := uint64(0)
	for sizes := range slices.Chunk(s.Sizes, window) {
		for _, step := range s.Steps {
			take := a.sendWindow
			if step == receiveStep {
				take = a.receiveWindow
			}
			if err := take(s.Peer, tag, sizes, buffers); err != nil {
				return none{}, err // the memory stays, since requests may still own it
			}
			tag += uint64(len(sizes))
		}
	}
	return none{}, errors.Join(a.Flush(a.ctx, s.Peer), unix.Munmap(memory))
}

func (a *agent) sendWindow(peer int, firstTag uint64, sizes []int, buffers [][]byte) error {
	requests := make([]xnic.Request, len(sizes))
	for i, size := range sizes {
		tag := firstTag + uint64(i)
		fill(buffers[i][:size], tag)
		requests[i] = a.StartSend(peer, tag, buffers[i][:size])
	}
	return xnic.WaitAll(a.ctx, requests...)
}

// receiveWindow takes any tag, so that a message out of order or repeated shows.
func (a *agent) receiveWindow(peer int, firstTag uint64, sizes []int, buffers [][]byte) error {
	requests := make([]xnic.Request, len(sizes))
	for i := range sizes {
		requests[i] = a.StartRecv(peer, xnic.AnyTag, buffers[i])
	}
	for i, size := range sizes {
		tag := firstTag + uint64(i)
		status, err := requests[i].Wait(a.ctx)
		if err != nil {
			return fmt.Errorf("message %d, of %d bytes: %w", tag, size, err)
		}
		if err := verify(status, buffers[i], tag, size); err != nil {
			return err
		}
	}
	return nil
}

// verify checks that what was received into buf is the message with tag and size.
func verify(status xnic.Status, buf []byte, tag uint64, size int) error {
	switch {
	case status.Tag != tag || status.Len != size:
		return fmt.Errorf("message %d, of %d bytes, came as %+v", tag, size, status)
	case !intact(buf[:size], tag):
		return fmt.Errorf("message %d, of %d bytes, is damaged", tag, size)
	}
	return nil
}

// word is the content at an offset of a message. It differs between offsets 4 GiB apart too.
func word(tag uint64, offset int) uint64 {
	x := (tag<<40 + uint64(offset) + 1) * 0x9e3779b97f4a7c15
	return x ^ x>>40
}

//go:norace
func fill(data []byte, tag uint64) {
	whole := len(data) &^ 7
	for at := 0; at < whole; at += 8 {
		binary.LittleEndian.PutUint64(data[at:], word(tag, at))
	}
	for at := whole; at < len(data); at++ {
		data[at] = byte(word(tag, at))
	}
}

//go:norace
func intact(data []byte, tag uint64) bool {
	whole := len(data) &^ 7
	difference := uint64(0)
	for at := 0; at < whole; at += 8 {
		difference |= binary.LittleEndian.Uint64(data[at:]) ^ word(tag, at)
	}
	for at := whole; at < len(data); at++ {
		difference |= uint64(data[at] ^ byte(word(tag, at)))
	}
	return difference == 0
}

// both waits for two roles, and ends the test as soon as either fails.
func both(t *testing.T, first, second func() (none, error)) {
	t.Helper()
	results := make(chan error, 2)
	go func() { results <- errorOf(first()) }()
	go func() { results <- errorOf(second()) }()
	check(t, <-results)
	check(t, <-results)
}

// together has each end follow its script.
func together(a *end, first script, b *end, second script) {
	a.t.Helper()
	both(a.t, follow.start(a.process, first), follow.start(b.process, second))
}

// exchange sends a message of each size each way, window at a time, and checks every byte.
func exchange(a, b *end, sizes []int, window int) {
	a.t.Helper()
	together(a, script{Peer: a.peer, Sizes: sizes, Window: window, Steps: []step{sendStep, receiveStep}},
		b, script{Peer: b.peer, Sizes: sizes, Window: window, Steps: []step{receiveStep, sendStep}})
}

// mixedSizes returns the sizes at the ends of each class, and one of many packets.
func mixedSizes(e *end) []int {
	short, eager := e.info.ShortLimit, e.info.EagerLimit
	return []int{0, 8, short, short + 1, eager, eager + 1, 1 << 20}
}
