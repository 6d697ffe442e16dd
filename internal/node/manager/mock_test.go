package manager

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/proto/stream"
	"github.com/xnic-net/xnic/ring"
)

// A mock is a client that writes frames directly, and ignores the window.
type mock struct {
	rig    *rig
	addr   netip.AddrPort
	out    node.Outbox
	socket int
	memory []byte // both rings
	slots  node.SlotMemory
	lent   node.SlotSet
	framer stream.Framer
	down   error

	received map[netip.AddrPort]*tally
}

// A tally is what has come from one address.
type tally struct {
	opens, frames, bytes int // bytes are as a trunk carries them
	last                 []byte
	closed               stream.Reason
	blocks, badBlocks    int // a good block has its transfer's id in every byte
}

// request returns the manager's answer, and the descriptor that came with it.
func (h *host) request(socket int, text []byte) (answer node.Answer, passed int) {
	_ = shm.Send(socket, text, -1) // it may have refused already
	var err error
	h.rig.until("the manager answers", func() bool {
		text, passed, err = shm.Receive(socket, make([]byte, node.MaxMessage))
		return !errors.Is(err, unix.EAGAIN)
	})
	if err != nil {
		return node.Answer{Refusal: err.Error()}, -1
	}
	check(h.rig.t, json.Unmarshal(text, &answer))
	return answer, passed
}

func (h *host) inquiry() []byte {
	text, err := json.Marshal(node.Inquiry{Version: node.Version, Addr: h.card.addr.Addr()})
	check(h.rig.t, err)
	return text
}

// enrol returns a new client, or else the refusal.
func (h *host) enrol(k key, port uint16) (*mock, string) {
	return h.enrolAs(node.Enrolment{Port: port, Key: k[:]})
}

func (h *host) enrolAs(e node.Enrolment) (*mock, string) {
	r := h.rig
	socket, err := shm.Connect(h.socket)
	check(r.t, err)
	answer, memory := h.request(socket, h.inquiry())
	if answer.Refusal == "" {
		text, err := json.Marshal(e)
		check(r.t, err)
		answer, memory = h.request(socket, text)
	}
	if answer.Refusal != "" {
		unix.Close(socket)
		return nil, answer.Refusal
	}
	defer unix.Close(memory)
	m := &mock{rig: r, addr: netip.AddrPortFrom(answer.Addr.Addr(), e.Port), socket: socket}
	m.received = map[netip.AddrPort]*tally{}
	check(r.t, r.hub.Watch(socket, func() {}))
	m.out.Conn, err = r.hub.NewConn(socket, memory, shm.Attacher, m)
	check(r.t, err)
	m.memory, err = unix.Mmap(memory, 0, 2*ring.FramesBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	check(r.t, err)
	r.t.Cleanup(func() { check(r.t, unix.Munmap(m.memory)) })
	m.slots, err = node.MapSlots(memory)
	check(r.t, err)
	r.t.Cleanup(m.slots.Unmap)
	r.mocks = append(r.mocks, m)
	return m, ""
}

func (h *host) client(k key) *mock {
	h.rig.t.Helper()
	h.lastPort++
	m, refusal := h.enrol(k, h.lastPort)
	if m == nil {
		h.rig.t.Fatal(refusal)
	}
	return m
}

// pair returns a near client that has a channel to a far one.
func (r *rig) pair(k key) (near, far *mock) {
	near = r.near.client(k)
	far = r.far.client(k)
	near.connect(far)
	return near, far
}

func (m *mock) connect(to *mock) {
	m.send(to.addr, stream.OpenFrame(1, 0))
	m.rig.until("the channel is open", func() bool { return to.from(m.addr).opens > 0 })
}

func (m *mock) from(addr netip.AddrPort) *tally {
	if m.received[addr] == nil {
		m.received[addr] = new(tally)
	}
	return m.received[addr]
}

func records(payload []byte) *stream.Frame {
	return &stream.Frame{Kind: stream.KindRecords, Payload: payload}
}

func (m *mock) send(to netip.AddrPort, f *stream.Frame) {
	if m.down == nil {
		m.out.Send(to, f)
	}
}

// flood keeps the ring full of what send writes.
func (m *mock) flood(send func()) {
	m.rig.always(func() {
		for m.down == nil && m.out.Queued() == 0 {
			send()
		}
	})
}

func (m *mock) floodWith(to *mock, size int) {
	f := records(make([]byte, size))
	m.flood(func() { m.send(to.addr, f) })
}

// sendBlock sends a good block.
func (m *mock) sendBlock(to *mock, id byte, size int) {
	slot := m.lent.Take()
	copy(m.slots.Outbound(slot, size), bytes.Repeat([]byte{id}, size))
	m.send(to.addr, m.framer.Block(stream.Block{Name: slot, Transfer: uint64(id), Size: size}))
}

// floodWithBlocks keeps as many blocks lent as a window allows.
func (m *mock) floodWithBlocks(to *mock, size int) {
	var id byte
	m.rig.always(func() {
		for m.lent.Free() > node.Slots-stream.BlockWindow {
			id++
			m.sendBlock(to, id, size)
		}
	})
}

func (m *mock) receiveBlock(from netip.AddrPort, f *stream.Frame) {
	b, _ := f.Block()
	m.from(from).blocks++
	if bytes.Count(m.slots.Inbound(b.Name, b.Size), []byte{byte(b.Transfer)}) != b.Size {
		m.from(from).badBlocks++
	}
	m.send(from, m.framer.Release(b.Name))
}

// die does to the connection what the kernel would.
func (m *mock) die() {
	m.out.Conn.Close()
	m.down = shm.ErrHungUp
}

func (m *mock) Receive(kind uint8, frame []byte) {
	var f stream.Frame
	from, ok := node.Parse(kind, frame, &f)
	if ok && f.Kind == stream.KindRelease {
		m.lent.Remove(f.Released())
		return
	}
	switch h := m.from(from); {
	case !ok:
		m.rig.t.Errorf("the manager wrote a malformed frame of kind %d: %x", kind, frame)
	case f.Kind == stream.KindBlock:
		m.receiveBlock(from, &f)
	case f.Kind == stream.KindOpen:
		h.opens++
	case f.Kind == stream.KindClose:
		h.closed = f.Reason()
	default:
		h.frames++
		h.bytes += stream.HeaderLen + len(f.Payload)
		h.last = bytes.Clone(f.Payload)
	}
}

func (m *mock) Resume()          { m.out.Flush(func(netip.AddrPort, int) {}) }
func (m *mock) Down(cause error) { m.down = cause }
