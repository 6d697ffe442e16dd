// Package bpf attaches the XDP program that steers frames to AF_XDP sockets.
//
// The program redirects a frame only if it belongs to a [Flow] that has a socket
// on the queue where it arrived. Everything else goes to the kernel, so the
// interface keeps working. The compiled program is embedded; it needs Linux 5.18.
package bpf

// The include paths are where Debian keeps asm/types.h, on amd64 and on arm64.
//go:generate go tool bpf2go -target bpfel -cc clang-14 -strip llvm-strip-14 steer steer.c -- -Wall -Werror -I/usr/include/x86_64-linux-gnu -I/usr/include/aarch64-linux-gnu

import (
	"errors"
	"fmt"
	"os"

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

// ErrOccupied says that an interface has a program, which Attach never replaces.
var ErrOccupied = errors.New("another XDP program is attached")

// A Program is the steering program on one interface. It stays attached until
// Close or the end of the process, however that comes. Keep it reachable: the
// garbage collector closes its descriptors too. It is for one goroutine at a time.
type Program struct {
	objects steerObjects
	link    link.Link
	queues  map[uint32]steerFlow // what Steer has put in the owners map
}

// Attach attaches the program to the interface with the given index in the calling
// thread's network namespace. Until Steer is called, it passes everything.
// It needs CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON.
func Attach(ifindex int, mode Mode) (*Program, error) {
	flags, ok := attachFlags[mode]
	if !ok {
		return nil, fmt.Errorf("bpf: unknown attach mode %q; use %q or %q", mode, Native, Generic)
	}
	p := &Program{queues: map[uint32]steerFlow{}}
	err := loadSteerObjects(&p.objects, nil)
	if err != nil {
		return nil, explainLoad(err)
	}
	p.link, err = link.AttachXDP(link.XDPOptions{Program: p.objects.XnicSteer, Interface: ifindex, Flags: flags})
	if err != nil {
		err = fmt.Errorf("bpf: attach to interface %d in %s mode: %w", ifindex, mode, explainAttach(err, mode))
		return nil, errors.Join(err, p.objects.Close())
	}
	return p, nil
}

// Close detaches the program.
func (p *Program) Close() error {
	return errors.Join(p.link.Close(), p.objects.Close())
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
		return fmt.Errorf("%w; `ip link` shows it, and it must be removed or its process stopped", ErrOccupied)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("%w; run as root or grant CAP_NET_ADMIN", err)
	case mode == Native:
		return fmt.Errorf("%w; if the driver has XDP, lower the MTU or the channel count (`ethtool -L`) or turn off LRO, and else use generic mode", err)
	}
	return err
}
