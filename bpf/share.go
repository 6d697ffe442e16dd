package bpf

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	"github.com/xnic-net/xnic/internal/backoff"
)

const (
	// dyingTime is how long a program may outlast its last holder's socket, as the
	// kernel closes a killed process's descriptors one by one. After it, the program
	// counts as foreign.
	dyingTime = 500 * time.Millisecond
	// answerTime is how long holders get to answer.
	answerTime = 3 * time.Second
)

var shareBackoff = backoff.Policy{First: time.Millisecond, Max: 64 * time.Millisecond}

// ErrAbsent says that an interface has no program to join.
var ErrAbsent = errors.New("bpf: no XDP program is attached")

var (
	errSilent = errors.New("none of the processes that claim its XDP program hands it over; " +
		"continue or end those that are stopped (`ss -xlp` lists them under " + holderPrefix + ")")
	errVersion = errors.New("its XDP program is held by another version of xnic")
)

// Share joins the steering program that other callers, in any process, hold on the
// interface with the given index in the calling thread's network namespace. If there
// is none, it attaches one in the first of modes that works. It fails if the program
// runs in a mode that is not among them, and with [ErrOccupied] if it is foreign.
//
// Every holder hands the program on from a goroutine, to any process of any user
// that has the capabilities of [Attach]. So holders can come and go in any order.
func Share(ifindex int, modes ...Mode) (*Program, error) {
	return ShareWithin(answerTime, ifindex, modes...)
}

// ShareWithin is Share for a caller that has other work and will try again: it waits
// only about as long as limit for a holder to answer or for a program to go.
func ShareWithin(limit time.Duration, ifindex int, modes ...Mode) (*Program, error) {
	return share(limit, ifindex, modes, attachShared)
}

// JoinWithin is ShareWithin for a caller that must not disturb the link. It never attaches,
// and fails with [ErrAbsent] if the interface has no program.
func JoinWithin(limit time.Duration, ifindex int, modes ...Mode) (*Program, error) {
	return share(limit, ifindex, modes, func(int, []Mode) (*Program, error) { return nil, ErrAbsent })
}

// An attachFunc is called for an interface that has no program.
type attachFunc func(ifindex int, modes []Mode) (*Program, error)

func share(limit time.Duration, ifindex int, modes []Mode, attach attachFunc) (*Program, error) {
	if err := checkModes(modes); err != nil {
		return nil, err
	}
	deadline := time.Now().Add(limit)
	var foreignSince time.Time
	var pause backoff.Delay
	for {
		began := time.Now()
		p, err := attachOrJoin(ifindex, modes, limit, attach)
		switch {
		case errors.Is(err, ErrOccupied), errors.Is(err, errVersion):
			if foreignSince.IsZero() {
				foreignSince = time.Now()
			}
			if began.Sub(foreignSince) > min(dyingTime, limit) || began.Sub(deadline) > limit {
				return nil, err
			}
		case errors.Is(err, errSilent) && time.Now().Before(deadline):
			foreignSince = time.Time{}
		default:
			return p, err
		}
		time.Sleep(pause.Next(shareBackoff))
	}
}

// An attachment is what the kernel says runs on an interface.
type attachment struct {
	ifindex int
	program ebpf.ProgramID // zero for none
	mode    Mode
}

func attachmentOf(ifindex int) (attachment, error) {
	nic, err := netlink.LinkByIndex(ifindex)
	if err != nil {
		return attachment{}, fmt.Errorf("bpf: look up interface %d: %w", ifindex, err)
	}
	at := attachment{ifindex: ifindex, mode: Native}
	if xdp := nic.Attrs().Xdp; xdp != nil {
		at.program = ebpf.ProgramID(xdp.ProgId)
		if xdp.AttachMode == nl.XDP_ATTACHED_SKB {
			at.mode = Generic
		}
	}
	return at, nil
}

func attachOrJoin(ifindex int, modes []Mode, limit time.Duration, attach attachFunc) (*Program, error) {
	at, err := attachmentOf(ifindex)
	if err != nil {
		return nil, err
	}
	if at.program == 0 {
		return attach(ifindex, modes)
	}
	p, err := join(at, limit)
	if err != nil {
		return nil, fmt.Errorf("bpf: share interface %d: %w", ifindex, err)
	}
	if !slices.Contains(modes, p.mode) {
		err = fmt.Errorf("bpf: %s mode was asked for, but other xnic endpoints share a program in %s mode on interface %d; "+
			"use that mode or end them", modes[0], p.mode, ifindex)
		return nil, errors.Join(err, p.Close())
	}
	if err := p.offer(ifindex); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// attachShared listens before it attaches, so that whoever loses the race to attach
// finds the winner.
func attachShared(ifindex int, modes []Mode) (*Program, error) {
	p, err := load()
	if err != nil {
		return nil, err
	}
	p.closing.Lock()
	err = p.offer(ifindex)
	if err == nil {
		err = p.attach(ifindex, modes)
	}
	p.closing.Unlock()
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func join(at attachment, limit time.Duration) (*Program, error) {
	all, err := findHolders(at.ifindex)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, errForeign
	}
	other := all[0]
	ours := slices.DeleteFunc(all, func(h holder) bool { return h.version != layoutVersion })
	if len(ours) == 0 {
		return nil, fmt.Errorf("%w: process %d has layout %d and this one %d; run one version on the interface",
			errVersion, other.pid, other.version, layoutVersion)
	}
	return askAll(ours, at, limit)
}
