// Package node is what a node manager and its clients say to each other, and the
// client's side of that.
//
// A client connects to the manager's Unix socket and makes two requests: it asks
// whether the manager serves its address, and only then gives its port and key. The
// second answer brings the memory of a shm.Conn, on which frames of package stream follow.
// The same memory has slots for the bytes of blocks.
//
// An endpoint with several keys is a client once for each, with the same port.
package node

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/proto/stream"
)

const (
	// DefaultSocket is where the system's manager listens.
	DefaultSocket = "/run/xnic/node.sock"
	// JobVariable names the socket of the manager that xnic run keeps for a job. Clients
	// use it if no manager at DefaultSocket will serve them.
	JobVariable = "XNIC_JOB_NODE_SOCKET"
	// Version covers the requests, and the frames that follow them.
	Version = 2
	// MaxMessage bounds a request or an answer, each of which is JSON.
	MaxMessage = 4096
)

// An Inquiry is a client's first request.
type Inquiry struct {
	Version int `json:"version"`
	// Addr is the client's, or unspecified for whichever the manager has.
	Addr netip.Addr `json:"addr"`
}

// An Enrolment is a client's second request.
type Enrolment struct {
	// Port is the one that the client holds. A bare manager is asked for this port, or with 0 for any.
	Port uint16 `json:"port"`
	Key  []byte `json:"key"`
	// Beside, if set, is a key with which the same user has Port already. A bare manager then lets both keys have it.
	Beside      []byte        `json:"beside,omitempty"`
	Trusted     bool          `json:"trusted"`
	PeerTimeout time.Duration `json:"peer_timeout_ns"`
	// DialTimeout of zero stands for PeerTimeout.
	DialTimeout time.Duration `json:"dial_timeout_ns"`
}

// An Answer is the manager's reply to either request.
type Answer struct {
	Refusal string `json:"refusal,omitempty"`
	// InUse says that the refusal is for a port that another has.
	InUse bool `json:"in_use,omitempty"`
	// Addr is the manager's own.
	Addr netip.AddrPort `json:"addr"`
	// XDP says that its device is AF_XDP, and Device describes that.
	XDP    bool   `json:"xdp"`
	Device string `json:"device"`
	// DSCP is that of all its datagrams, since its clients share connections.
	DSCP packet.DSCP `json:"dscp"`
	// Bare says that no kernel is behind its address, as on a DPDK port. It then gives out
	// the ports, and refers those who dial them. The second answer has the client's Port.
	Bare       bool   `json:"bare"`
	Port       uint16 `json:"port"`
	MaxPayload uint16 `json:"max_payload"`
}

// headerLen is what precedes a frame's payload in shared memory: the far endpoint's address, and Ack.
const headerLen = 16 + 2 + 4

var le = binary.LittleEndian

func put(b []byte, peer netip.AddrPort, f *stream.Frame) int {
	*(*[16]byte)(b) = peer.Addr().As16()
	le.PutUint16(b[16:], peer.Port())
	le.PutUint32(b[18:], f.Ack)
	return headerLen + copy(b[headerLen:], f.Payload)
}

// Parse reads a frame from shared memory into f, and reports whether it is valid.
func Parse(kind uint8, b []byte, f *stream.Frame) (peer netip.AddrPort, ok bool) {
	if len(b) < headerLen {
		return peer, false
	}
	*f = stream.Frame{Kind: stream.Kind(kind), Ack: le.Uint32(b[18:]), Payload: b[headerLen:]}
	return netip.AddrPortFrom(netip.AddrFrom16([16]byte(b)).Unmap(), le.Uint16(b[16:])), f.Valid()
}

// An Outbox writes frames to shared memory, and queues those for which that has no room.
type Outbox struct {
	Conn     *shm.Conn
	overflow stream.OverflowQueue
}

// Queued returns the memory of the frames that wait.
func (o *Outbox) Queued() int { return o.overflow.Len() }

// Trim frees memory that has not been needed since the last Trim.
func (o *Outbox) Trim() { o.overflow.Trim() }

// Discard drops the frames that wait.
func (o *Outbox) Discard() { o.overflow = stream.OverflowQueue{} }

// Send reports whether the frame has to wait.
func (o *Outbox) Send(peer netip.AddrPort, f *stream.Frame) (queued bool) {
	size := headerLen + len(f.Payload)
	if o.overflow.Len() == 0 {
		if room := o.Conn.Reserve(size, false); room != nil {
			o.Conn.Commit(uint8(f.Kind), put(room, peer, f))
			return false
		}
	}
	o.overflow.Commit(f.Kind, put(o.overflow.Reserve(size), peer, f))
	return true
}

// Flush writes as many waiting frames as fit, and calls sent with each one's peer and payload size.
func (o *Outbox) Flush(sent func(peer netip.AddrPort, size int)) {
	for o.overflow.Len() > 0 {
		kind, frame := o.overflow.Front()
		room := o.Conn.Reserve(len(frame), false)
		if room == nil {
			return
		}
		o.Conn.Commit(uint8(kind), copy(room, frame))
		peer, _ := Parse(uint8(kind), frame, &stream.Frame{})
		sent(peer, len(frame)-headerLen)
		o.overflow.Pop()
	}
}
