package xdpdev

import "github.com/xnic-net/xnic/internal/device/udpdev"

// A groSwitch keeps GRO off on the kernel socket while any of the device's programs lies above
// a NIC. That NIC would merge short datagrams too, which the program would take for one.
// It is the worker's.
type groSwitch struct {
	socket *udpdev.Device
	vetoes map[*attachment]bool
}

func (g *groSwitch) setVeto(a *attachment, veto bool) error {
	if veto == g.vetoes[a] {
		return nil
	}
	if veto {
		g.vetoes[a] = true
	} else {
		delete(g.vetoes, a)
	}
	return g.socket.SetGRO(len(g.vetoes) == 0)
}
