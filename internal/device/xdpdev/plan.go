package xdpdev

import (
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/route"
)

// Attach says where the steering program runs.
type Attach string

// The choices. The empty string means Auto.
const (
	Auto    Attach = "auto" // whichever is faster, of those that work
	Native  Attach = Attach(bpf.Native)
	Generic Attach = Attach(bpf.Generic)
)

// A Placement is where a device would put its program and its sockets.
type Placement struct {
	Port  route.Port
	Modes []bpf.Mode // to try in order, unless xnic's program is there already
}

// Plan says what Open would try, or why it would not. It changes nothing, and needs
// no privileges.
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
	modes, err := attachModes(cfg.Attach, port)
	return Placement{Port: port, Modes: modes}, err
}

// attachModes lists the modes to try, in order.
func attachModes(choice Attach, port route.Port) ([]bpf.Mode, error) {
	switch choice {
	case "", Auto:
		if port.GenericOnly {
			return []bpf.Mode{bpf.Generic}, nil
		}
		// Native mode on veth adds a copy, and is worth it only to tell queues apart.
		if port.Kind == "veth" && port.Queues <= 1 {
			return []bpf.Mode{bpf.Generic, bpf.Native}, nil
		}
		return []bpf.Mode{bpf.Native, bpf.Generic}, nil
	case Native, Generic:
		if port.GenericOnly && choice == Native {
			return nil, fmt.Errorf("%s needs the generic attach mode: %w", port.Name, errors.ErrUnsupported)
		}
		return []bpf.Mode{bpf.Mode(choice)}, nil
	}
	return nil, fmt.Errorf("unknown attach mode %q; use %q, %q or %q", choice, Auto, Native, Generic)
}
