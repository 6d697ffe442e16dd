package xdpdev

import (
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/nicdriver"
	"github.com/xnic-net/xnic/internal/route"
)

// Attach says where the steering program runs.
type Attach string

// The choices. The empty string means Auto.
const (
	Auto    Attach = "auto" // whichever spares the interface's other traffic, if any does
	Native  Attach = Attach(bpf.Native)
	Generic Attach = Attach(bpf.Generic)
	Either  Attach = Attach(nicdriver.Either) // whichever works, even if it slows other traffic
)

// ErrDeclined says that AF_XDP on the interface would harm its other traffic.
var ErrDeclined = errors.New("declined")

// A Placement is where a device would put its program and its sockets.
type Placement struct {
	Port route.Port
	nicdriver.Decision
}

// Plan says what Open would try. It changes nothing, and needs no privileges. If AF_XDP
// could serve the address but is declined, that is no error, and the placement has no modes.
func Plan(cfg Config) (Placement, error) {
	routes, err := route.Open()
	if err != nil {
		return Placement{}, err
	}
	defer routes.Close()
	port, err := routes.Port(cfg.Addr.Addr().Unmap())
	if err != nil {
		return Placement{}, err
	}
	return place(cfg.Attach, port), cfg.Attach.check()
}

func (a Attach) check() error {
	switch a {
	case "", Auto, Native, Generic, Either:
		return nil
	}
	return fmt.Errorf("unknown attach mode %q; use %q, %q or %q", a, Auto, Native, Generic)
}

func place(choice Attach, port route.Port) Placement {
	if choice == Auto {
		choice = ""
	}
	facts := port.Card.Facts
	facts.Queues = port.Queues
	return Placement{Port: port, Decision: nicdriver.Decide(facts, nicdriver.Mode(choice))}
}

// Queues returns how many queues endpoints could take.
func (p Placement) Queues() int {
	if len(p.Modes) == 0 {
		return 0
	}
	return visibleQueues(p.Port, bpf.Mode(p.Modes[0]))
}

// refusal returns nil if there is a mode to try.
func (p Placement) refusal() error {
	switch {
	case len(p.Modes) > 0:
		return nil
	case p.Remedy != "":
		return fmt.Errorf("%w: %s; `%s` attaches once, for all jobs", ErrDeclined, p.Declined, p.Remedy)
	}
	return fmt.Errorf("%w: %s", ErrDeclined, p.Declined)
}

// sameSockets reports whether sockets that were opened for p suit other too.
func (p Placement) sameSockets(other Placement) bool {
	if p.WhyCopy != "" || other.WhyCopy != "" {
		return p.WhyCopy != "" && other.WhyCopy != ""
	}
	return p.MultiBuffer == other.MultiBuffer && other.Port.Card.ReceiveRing <= p.Port.Card.ReceiveRing
}

// fragmentRule says what the program does with a frame of several buffers on a socket's queue.
func (p Placement) fragmentRule(zeroCopy bool) bpf.FragmentRule {
	switch {
	case zeroCopy && !p.MultiBuffer:
		return bpf.DropFragments
	case !zeroCopy && p.Fragments:
		return bpf.TakeFragments
	}
	return bpf.PassFragments
}
