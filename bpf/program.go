// Package bpf attaches the XDP program that steers frames to AF_XDP sockets.
//
// The program redirects a frame only if it belongs to a [Flow] that has a socket
// on the queue where it arrived. Everything else goes to the kernel, so the
// interface keeps working. The compiled program is embedded; it needs Linux 5.18.
//
// An interface takes one program, so processes that use it together call [Share].
package bpf

// The include paths are where Debian keeps asm/types.h, on amd64 and on arm64.
//go:generate go tool bpf2go -target bpfel -cc clang-14 -strip llvm-strip-14 steer steer.c -- -Wall -Werror -I/usr/include/x86_64-linux-gnu -I/usr/include/aarch64-linux-gnu

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// A Mode is a place where the program can run.
type Mode string

// The modes.
const (
	Native  Mode = "native"  // in the driver, which must support XDP; needed for zero-copy
	Generic Mode = "generic" // in the network stack, on any interface
)

var attachFlags = map[Mode]link.XDPAttachFlags{Native: link.XDPDriverMode, Generic: link.XDPGenericMode}

// ErrOccupied says that an interface has a program that is not ours to share.
// Such a program is never replaced.
var ErrOccupied = errors.New("another XDP program is attached")

// ErrDriver says that an interface's driver has refused the program in native mode.
var ErrDriver = errors.New("the driver refused")

var errForeign = fmt.Errorf("%w, and was left alone; `ip link` shows it, and it must be removed or its process stopped", ErrOccupied)

// A Program is a hold on the steering program of one interface, which stays attached
// until its last holder has called Close or ended, however that comes. Keep it
// reachable: the garbage collector may close it too. It is for one goroutine at a time.
type Program struct {
	closing sync.RWMutex // keeps the descriptors from changing while the server sends them
	objects steerObjects
	link    link.Link // nil once closed
	server  *server   // nil unless shared

	mode         Mode
	whyNotNative string

	queues map[uint32]steerFlow // the first flow that it has put in the owners map
	flows  map[steerFlow]bool   // whose misses it has reset
}

func newProgram() *Program {
	return &Program{queues: map[uint32]steerFlow{}, flows: map[steerFlow]bool{}}
}

// Attach attaches the program, for the caller alone, to the interface with the given
// index in the calling thread's network namespace. Until Steer is called, it passes
// everything. It needs CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON.
func Attach(ifindex int, mode Mode) (*Program, error) {
	modes := []Mode{mode}
	if err := checkModes(modes); err != nil {
		return nil, err
	}
	p, err := load()
	if err != nil {
		return nil, err
	}
	if err := p.attach(ifindex, modes); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// Mode returns where the program runs.
func (p *Program) Mode() Mode { return p.mode }

// WhyNotNative returns why whoever attached the program did so in generic mode.
// It is empty in native mode.
func (p *Program) WhyNotNative() string { return p.whyNotNative }

// Close lets go of the program, which detaches it unless others hold it. While they
// do, the caller's targets last until their sockets are closed.
func (p *Program) Close() (err error) {
	p.closing.Lock()
	defer p.closing.Unlock()
	if p.link != nil {
		err = p.link.Close()
		p.link = nil
	}
	// The server goes after the link: a program with no server looks foreign.
	if p.server != nil {
		err = errors.Join(err, p.server.close())
		p.server = nil
	}
	return errors.Join(err, p.objects.Close())
}

func checkModes(modes []Mode) error {
	if len(modes) == 0 {
		return fmt.Errorf("bpf: no attach mode; use %q or %q", Native, Generic)
	}
	for _, mode := range modes {
		if _, ok := attachFlags[mode]; !ok {
			return fmt.Errorf("bpf: unknown attach mode %q; use %q or %q", mode, Native, Generic)
		}
	}
	return nil
}

func load() (*Program, error) {
	p := newProgram()
	if err := loadSteerObjects(&p.objects, nil); err != nil {
		return nil, explainLoad(err)
	}
	return p, nil
}

// attach uses the first of modes that works.
func (p *Program) attach(ifindex int, modes []Mode) (err error) {
	whyNotNative := "generic mode was asked for"
	for _, mode := range modes {
		err = p.attachIn(ifindex, mode)
		if err == nil {
			p.mode = mode
			if mode != Native {
				p.whyNotNative = whyNotNative
			}
			return nil
		}
		err = fmt.Errorf("bpf: attach to interface %d in %s mode: %w", ifindex, mode, explainAttach(err, mode))
		if errors.Is(err, ErrOccupied) || errors.Is(err, os.ErrPermission) {
			break
		}
		whyNotNative = err.Error()
	}
	return err
}

func (p *Program) attachIn(ifindex int, mode Mode) (err error) {
	options := link.XDPOptions{Program: p.objects.XnicSteer, Interface: ifindex, Flags: attachFlags[mode]}
	p.link, err = link.AttachXDP(options)
	if mode != Native || !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	// Some drivers refuse a program that takes fragments, even at an MTU that makes none.
	options.Program, err = p.loadWithoutFragments()
	if err != nil {
		return err
	}
	p.link, err = link.AttachXDP(options)
	if err == nil {
		p.objects.XnicSteer, options.Program = options.Program, p.objects.XnicSteer
	}
	_ = options.Program.Close() // the one that is not attached
	return err
}

func (p *Program) loadWithoutFragments() (*ebpf.Program, error) {
	spec, err := loadSteer()
	if err != nil {
		return nil, err
	}
	spec.Programs[steerProgXnicSteer].Flags &^= unix.BPF_F_XDP_HAS_FRAGS
	options := ebpf.CollectionOptions{MapReplacements: map[string]*ebpf.Map{}}
	for _, m := range p.maps() {
		options.MapReplacements[m.name] = *m.field
	}
	var programs steerPrograms
	err = spec.LoadAndAssign(&programs, &options)
	return programs.XnicSteer, err
}

type namedMap struct {
	name  string
	field **ebpf.Map
}

// maps lists the maps, in the order in which they are handed over.
func (p *Program) maps() []namedMap {
	return []namedMap{
		{steerMapXnic5Owners, &p.objects.Xnic5Owners},
		{steerMapXnic5Sockets, &p.objects.Xnic5Sockets},
		{steerMapXnic5Hits, &p.objects.Xnic5Hits},
		{steerMapXnic5Misses, &p.objects.Xnic5Misses},
		{steerMapXnic5Bells, &p.objects.Xnic5Bells},
		{steerMapXnic5Quotas, &p.objects.Xnic5Quotas},
	}
}

func explainLoad(err error) error {
	if errors.Is(err, unix.EPERM) {
		// The library's own text blames RLIMIT_MEMLOCK, which no longer applies to BPF.
		return fmt.Errorf("bpf: load the steering program: %w; run as root or grant CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON", unix.EPERM)
	}
	return fmt.Errorf("bpf: load the steering program, which needs Linux 5.18, CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON: %w", err)
}

// explainAttach guesses at the remedy, as a driver's own words go only to a tracepoint.
func explainAttach(err error, mode Mode) error {
	switch {
	case errors.Is(err, unix.EBUSY), errors.Is(err, unix.EEXIST):
		return errForeign
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("%w; run as root or grant CAP_NET_ADMIN", err)
	case mode == Native:
		return fmt.Errorf("%w: %w; if it has XDP, lower the MTU or the channel count (`ethtool -L`) or turn off LRO, and else use generic mode",
			ErrDriver, err)
	}
	return err
}
