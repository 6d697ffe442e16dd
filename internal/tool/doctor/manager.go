package doctor

import (
	"cmp"
	"errors"
	"net/netip"
	"os"
	"slices"

	"github.com/xnic-net/xnic/internal/node"
)

// A Manager is what the host's node manager says of itself.
type Manager struct {
	Socket string         `json:"socket"`
	Addr   netip.AddrPort `json:"addr,omitzero"`
	XDP    bool           `json:"xdp"`
	Device string         `json:"device,omitempty"`
	// Trouble says why a socket that exists gives no answer.
	Trouble string `json:"trouble,omitempty"`
}

// gatherManager asks where an endpoint would, and returns nil if there is no socket.
func gatherManager() *Manager {
	socket := cmp.Or(os.Getenv("XNIC_NODE_SOCKET"), node.DefaultSocket)
	a, err := node.Inquire(socket, netip.IPv4Unspecified())
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return &Manager{Socket: socket, Trouble: err.Error()}
	}
	defer a.Close()
	return &Manager{Socket: socket, Addr: a.Manager.Addr, XDP: a.Manager.XDP, Device: a.Manager.Device}
}

func (m *Manager) serves(i Interface) bool {
	return m != nil && slices.ContainsFunc(i.Addrs, func(p netip.Prefix) bool { return p.Addr() == m.Addr.Addr() })
}

// takesOver reports whether auto takes the manager when it gets no queue on the interface.
func (m *Manager) takesOver(i Interface) bool { return m.serves(i) && m.XDP && len(checkLink(i)) == 0 }

func (m *Manager) describe(i Interface) string {
	if !m.serves(i) {
		return "none"
	}
	return m.Device + ", at " + m.Socket
}

func checkManagerAnswers(h Host) []Finding {
	if h.Manager == nil || h.Manager.Trouble == "" {
		return nil
	}
	return []Finding{Findingf(Advice, "%s", h.Manager.Trouble)}
}

// checkManager offers one where it would help.
func checkManager(h Host, i Interface) []Finding {
	start := func(f Finding) []Finding { return []Finding{f.Mend("sudo xnic node --iface %s", shellWord(i.Name))} }
	unprivileged := Worst(slices.Concat(checkPrivileges(h), checkMemory(h, i))) == Degraded
	switch {
	case h.Manager.takesOver(i):
		return nil
	case h.Manager.serves(i):
		return []Finding{Findingf(Advice, "the node manager has no AF_XDP, so auto passes it by; mend that and restart it: %s",
			h.Manager.Device)}
	case h.Manager != nil && h.Manager.Trouble == "":
		return []Finding{Findingf(Note, "the node manager at %s serves %v, not %s", h.Manager.Socket, h.Manager.Addr.Addr(), i.Name)}
	case len(checkProgram(h, i)) > 0:
		return nil // it would be kept out too
	case i.NIC.full():
		return start(Findingf(Note, "a node manager that is started before them carries any number of endpoints on one queue"))
	case unprivileged && (h.XDPRefusal == "" || len(h.Capabilities) == 0):
		return start(Findingf(Note, "a node manager would give AF_XDP to programs that have no privileges"))
	}
	return nil
}

// downgrade lowers to notes the findings that a node manager compensates for.
func downgrade(findings []Finding) []Finding {
	downgraded := slices.Clone(findings)
	for i, f := range downgraded {
		if f.Level == Degraded {
			downgraded[i].Level = Note
			downgraded[i].Problem = "the node manager stands in, but for a queue of a program's own: " + f.Problem
		}
	}
	return downgraded
}
