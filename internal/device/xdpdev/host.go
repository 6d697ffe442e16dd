package xdpdev

import (
	"net/netip"

	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/route"
)

// A host is what a device has last read of its host's interfaces.
type host struct {
	addr       netip.Addr
	port       route.Port
	hasPort    bool         // if not, port is the last that addr had
	maxPayload int          // as the MTU allows at present
	local      []netip.Addr // what comes from these has not crossed the NIC
}

// reread keeps the earlier reading of whatever cannot be read.
func (h *host) reread(routes *route.Table) error {
	if local, err := routes.LocalAddrs(); err == nil {
		h.local = local
	}
	port, err := routes.Port(h.addr)
	h.hasPort = err == nil
	if h.hasPort {
		h.port = port
		h.maxPayload = min(port.MTU, port.Owner.MTU) - packet.Overhead(h.addr)
	}
	return err
}
