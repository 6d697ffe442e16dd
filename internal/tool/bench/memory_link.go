package bench

import (
	"net/netip"

	"github.com/xnic-net/xnic/device"
)

const (
	ringFrames = 1024
	// frameHeadroom is where a payload starts in its frame: after the Ethernet, IPv4 and UDP headers.
	frameHeadroom = 14 + 20 + 8
	frameAlign    = 2048
)

// A frameRing is one direction of a link in memory. The receiver reads each frame where the
// sender built it. It is the sender's device.Sender, and every path of that.
type frameRing struct {
	from    netip.AddrPort
	memory  []byte
	stride  int
	lengths [ringFrames]int
	// These count the frames that were ever committed, and received.
	committed, received int
	batch               [device.MaxBatch]device.Datagram
}

func newFrameRing(from netip.AddrPort, maxPayload int) *frameRing {
	stride := (frameHeadroom + maxPayload + frameAlign - 1) / frameAlign * frameAlign
	return &frameRing{from: from, memory: make([]byte, ringFrames*stride), stride: stride}
}

func (r *frameRing) frame(number, size int) []byte {
	start := number%ringFrames*r.stride + frameHeadroom
	return r.memory[start : start+size : start+size]
}

// receive lends a batch of datagrams, until the sender's next turn.
func (r *frameRing) receive() []device.Datagram {
	batch := r.batch[:min(r.committed-r.received, len(r.batch))]
	for i := range batch {
		batch[i].Payload = r.frame(r.received, r.lengths[r.received%ringFrames])
		batch[i].Peer = r.from
		r.received++
	}
	return batch
}

func (r *frameRing) Reserve(frames [][]byte, size int) int {
	n := min(len(frames), device.MaxBatch, ringFrames-(r.committed-r.received))
	for i := range n {
		frames[i] = r.frame(r.committed+i, size)
	}
	return n
}

func (r *frameRing) Commit(frames [][]byte) {
	for _, frame := range frames {
		r.lengths[r.committed%ringFrames] = len(frame)
		r.committed++
	}
}

func (r *frameRing) SendTo(_ netip.AddrPort, _ netip.Addr, payload []byte) {
	var frames [1][]byte
	if r.Reserve(frames[:], len(payload)) > 0 {
		copy(frames[0], payload)
		r.Commit(frames[:])
	}
}

func (r *frameRing) OpenPath(options device.PathOptions) device.Path {
	if options.SourcePort != 0 || options.ViaKernel {
		return nil
	}
	return r
}

func (r *frameRing) GSOThreshold() int { return 0 }
func (r *frameRing) Flush() bool       { return false }
func (r *frameRing) Suspect()          {}
func (r *frameRing) Release()          {}
