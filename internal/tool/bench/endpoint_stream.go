package bench

import (
	"bytes"

	"github.com/xnic-net/xnic"
)

// A receiver keeps two windows posted. Where those are less than postedBytes it keeps
// more, since one packet then brings a whole window.
const (
	postedBytes       = 128 << 10
	mostWindowsPosted = 16
)

// sendStream waits for no reply until the end, like the baselines.
func (t *endpointTransport) sendStream(window [][]byte, times int) error {
	if err := t.awaitReady(); err != nil {
		return err
	}
	if err := t.sendWindows(window, times); err != nil {
		return err
	}
	return t.awaitReady()
}

// sendWindows starts each window before it waits for the one before, so the link never drains.
func (t *endpointTransport) sendWindows(window [][]byte, times int) error {
	for turn := range times + 1 {
		if turn < times {
			for i, message := range window {
				t.requests[turn%2][i] = t.endpoint.StartSend(t.peer, dataTag, message)
			}
		}
		if turn > 0 {
			if err := xnic.WaitAll(t.ctx, t.requests[(turn-1)%2][:len(window)]...); err != nil {
				return t.abandon(err)
			}
		}
	}
	return nil
}

// receiveStream counts windows down, so that the last lands in the caller's.
func (t *endpointTransport) receiveStream(window [][]byte, times int) error {
	size := len(window[0])
	span := size * len(window)
	depth := min(max(postedBytes/span, 2), mostWindowsPosted)
	if need := (depth - 1) * span; len(t.spare) < need {
		t.spare = bytes.Repeat([]byte{1}, need) // which takes the page faults now
	}
	post := func(left int) {
		slot := left % depth
		for i, buffer := range window {
			if slot > 0 {
				buffer = t.spare[(slot-1)*span+i*size:][:size]
			}
			t.requests[slot][i] = t.endpoint.StartRecv(t.peer, dataTag, buffer)
		}
	}
	for left := times - 1; left >= max(times-depth, 0); left-- {
		post(left)
	}
	if err := t.sayReady(); err != nil {
		return t.abandon(err)
	}
	for left := times - 1; left >= 0; left-- {
		if err := xnic.WaitAll(t.ctx, t.requests[left%depth][:len(window)]...); err != nil {
			return t.abandon(err)
		}
		if left >= depth {
			post(left - depth)
		}
	}
	return t.sayReady()
}

// abandon takes back the windows' buffers after a failure.
func (t *endpointTransport) abandon(err error) error {
	for i := range t.requests {
		discard(t.requests[i][:]...)
	}
	return err
}
