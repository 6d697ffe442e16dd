//go:build dpdk

package dpdk

// #cgo nocallback xnic_receive
// #cgo nocallback xnic_flush
// #include <stdlib.h>
// #include "dpdk.h"
import "C"

import (
	"errors"
	"fmt"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/route"
)

// MaxKept is how many received frames may be kept at a time.
const MaxKept = C.XNIC_KEPT

// A Port is an Ethernet port with one queue each way. Frames are built and read in its
// mbufs. One goroutine at a time uses it, and none after Close but for Release.
type Port struct {
	c      *C.struct_xnic_port
	name   string
	frames [C.XNIC_BURST][]byte
	kept   int
	closed bool
}

// Info describes a port.
type Info struct {
	Name string
	MAC  [6]byte
	MTU  int
	// Ring is how many received frames can wait.
	Ring int
	// Offload says that it can complete UDP checksums.
	Offload bool
	// SharedWith is the index of the kernel's interface that gets all frames but those for Args.Addr,
	// ARP included. It is 0 if the port gets every frame.
	SharedWith int
}

// Open starts the port that args name, in the calling thread's network namespace.
func Open(args *Args) (*Port, error) {
	eal.Lock()
	defer eal.Unlock()
	p, err := open(args)
	if err != nil {
		return nil, fmt.Errorf("open the DPDK port %s: %w", args.Name, err)
	}
	return p, nil
}

func open(args *Args) (*Port, error) {
	if eal.open[args.Name] {
		return nil, errors.New("it is open already: a port serves one endpoint, or many through xnic node")
	}
	// What is known to be wrong must not use up EAL's one start.
	if err := args.checkHost(eal.started == nil); err != nil {
		return nil, err
	}
	netns, err := unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("find its network namespace in /proc, which must be mounted: %w", err)
	}
	if err := start(args); err != nil {
		return nil, errors.Join(err, unix.Close(netns))
	}
	p := &Port{c: (*C.struct_xnic_port)(C.calloc(1, C.sizeof_struct_xnic_port)), name: args.Name}
	p.c.name = C.CString(args.Name)
	p.c.devargs = C.CString(args.Device)
	p.c.netns = C.int(netns)
	p.setAddress(args.Addr)
	eal.open[p.name] = true
	if err := failure(C.xnic_open(p.c)); err != nil {
		_ = p.close() // the first error is the one to report
		return nil, explain(err)
	}
	C.xnic_flush(p.address()) // which fetches mbufs
	return p, nil
}

func (p *Port) setAddress(addr netip.Addr) {
	if !addr.IsValid() {
		return
	}
	for i, b := range addr.AsSlice() {
		p.c.address[i] = C.uint8_t(b)
	}
	p.c.address_len = C.uint8_t(addr.BitLen() / 8)
	_, err := route.InterfaceOf(addr)
	p.c.kernel_has_address = C.bool(err == nil)
}

func explain(err error) error {
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return fmt.Errorf("%w; the kernel shares this card and has that address, and would lose its traffic: give the port an "+
			"address of its own", err)
	case errors.Is(err, unix.ENOPROTOOPT):
		return fmt.Errorf("%w; the card refuses the flow rule that leaves the kernel its traffic: use the device xdp", err)
	case errors.Is(err, unix.ENODEV):
		return fmt.Errorf("%w; check its name and parameters, that its driver (librte_net_*) is installed, and that this user may open it", err)
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf("%w; check that the port has what its parameters ask for, such as the queue", err)
	case errors.Is(err, unix.EBUSY):
		return fmt.Errorf("%w; another program has the interface's queue, or its own XDP program there: end it", err)
	case errors.Is(err, unix.ENOTRECOVERABLE):
		return fmt.Errorf("DPDK has given up, and needs a new process: %w", err)
	case errors.Is(err, unix.ENOMEM):
		return fmt.Errorf("%w; reserve more huge pages, or raise -m", err)
	}
	return err
}

func (p *Port) address() C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(p.c))) }

// Info describes the port.
func (p *Port) Info() Info {
	return Info{
		Name: p.name, MAC: *(*[6]byte)(unsafe.Pointer(&p.c.mac)),
		MTU: int(p.c.mtu), Ring: int(p.c.rx_ring), Offload: bool(p.c.offload), SharedWith: int(p.c.shared_with),
	}
}

// Receive returns a burst of frames, which are on loan until the next Receive or Close.
// One that was damaged is empty.
func (p *Port) Receive() [][]byte {
	C.xnic_receive(p.address())
	for i := range p.c.received {
		p.frames[i] = unsafe.Slice((*byte)(p.c.rx_data[i]), p.c.rx_len[i])
	}
	return p.frames[:p.c.received]
}

// Keep extends the loan of the ith frame of the last Receive until Release, beyond Close too.
func (p *Port) Keep(i int) (token uintptr) {
	token = uintptr(p.c.rx_mbufs[i])
	p.c.rx_mbufs[i] = 0
	p.kept++
	return token
}

// Release undoes Keep.
func (p *Port) Release(token uintptr) {
	p.kept--
	if p.closed {
		eal.Lock()
		defer eal.Unlock()
		p.freeIfUnused()
		return
	}
	p.c.returned_mbufs[p.c.returned] = C.uintptr_t(token)
	p.c.returned++
}

// FrameAt lends room for the ith next frame to send, or returns nil if there is none before a Flush.
func (p *Port) FrameAt(i int) []byte {
	const ethernetHeader = 14
	i += int(p.c.queued)
	if i >= int(p.c.spare) {
		return nil
	}
	return unsafe.Slice((*byte)(p.c.tx_data[i]), p.c.mtu+ethernetHeader)
}

// Send queues n bytes of the next frame. With offload, which Info must allow, the
// frame holds UDP whose checksum is that of the pseudo-header, and the port completes it.
func (p *Port) Send(n int, offload bool) {
	p.c.tx_len[p.c.queued] = C.uint16_t(n)
	p.c.tx_offload[p.c.queued] = C.bool(offload)
	p.c.queued++
}

// Flush transmits as much as the port takes, and reports whether anything is left.
func (p *Port) Flush() (again bool) {
	if p.c.queued > 0 || p.c.spare == 0 {
		C.xnic_flush(p.address())
	}
	return p.c.queued > 0
}

// Drops returns how many frames the port has lost in each direction.
func (p *Port) Drops() (sent, received uint64) {
	C.xnic_count(p.c)
	return uint64(p.c.send_drops), uint64(p.c.receive_drops)
}

// Check returns an error once the port has failed for good.
func (p *Port) Check() error {
	C.xnic_inspect(p.c)
	switch {
	case bool(C.xnic_given_up()):
		return explain(failure(-C.int(unix.ENOTRECOVERABLE)))
	case bool(p.c.removed):
		return fmt.Errorf("the DPDK port %s has been removed", p.name)
	}
	return nil
}

// Close stops the port, which can then be opened again.
func (p *Port) Close() error {
	eal.Lock()
	defer eal.Unlock()
	if p.closed {
		return nil
	}
	if err := p.close(); err != nil {
		return fmt.Errorf("close the DPDK port %s: %w", p.name, err)
	}
	return nil
}

func (p *Port) close() error {
	err := failure(C.xnic_close(p.c))
	switch {
	case !bool(p.c.exists) || bool(C.xnic_given_up()):
		delete(eal.open, p.name)
	case errors.Is(err, unix.EPERM): // it stays open, lest the next Open take it for one of another namespace
		err = fmt.Errorf("%w; it stays open until the process ends: close a port in its own network namespace, or with CAP_SYS_ADMIN", err)
	}
	p.closed = true
	p.freeIfUnused()
	return err
}

func (p *Port) freeIfUnused() {
	if p.kept > 0 {
		return
	}
	C.xnic_free(p.c)
	C.free(unsafe.Pointer(p.c.name))
	C.free(unsafe.Pointer(p.c.devargs))
	C.free(unsafe.Pointer(p.c))
	p.c = nil
}
