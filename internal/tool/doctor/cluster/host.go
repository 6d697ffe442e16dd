package cluster

import (
	"net/netip"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/bootstrap"
	"github.com/xnic-net/xnic/internal/tool/doctor"
)

// A Host is what a host says of itself.
type Host struct {
	Name      string `json:"name"`
	Interface string `json:"interface"`
	MTU       int    `json:"mtu"`
	// LeavesBy is the other interface that the route to its own subnet picks, if any.
	LeavesBy string `json:"leaves_by,omitempty"`
	// Addr is invalid if no endpoint could be opened, and Findings then says why.
	Addr netip.AddrPort `json:"addr"`
	// Spare is on another port. It tells a blocked port from a blocked host.
	Spare    netip.AddrPort   `json:"spare,omitzero"`
	Device   xnic.Device      `json:"device"`
	Attach   xnic.Attach      `json:"attach,omitempty"`
	ZeroCopy bool             `json:"zero_copy"`
	Findings []doctor.Finding `json:"findings"`
}

// endpoints holds a host's two endpoints. Either may be nil.
type endpoints struct {
	endpoint, spare *xnic.Endpoint
}

// open turns errors into findings, since the other hosts are still to be checked.
func (e *endpoints) open(config Config, addr netip.Addr, key []byte) Host {
	h := Host{Name: bootstrap.HostName(), Device: "none"}
	h.examine(addr)

	var err error
	settings := xnic.Config{Addr: netip.AddrPortFrom(addr, config.Port).String(), Key: key, PeerTimeout: config.Timeout}
	e.endpoint, err = xnic.Open(settings)
	if err != nil {
		h.Findings = append(h.Findings, doctor.Findingf(doctor.Broken, "%v", err))
		return h
	}
	info := e.endpoint.Info()
	h.Addr = netip.MustParseAddrPort(info.Addr)
	h.Device = info.Device
	h.Attach = info.Attach
	h.ZeroCopy = info.ZeroCopy
	if info.Device == xnic.DeviceUDP && doctor.Worst(h.Findings).Compare(doctor.Degraded) < 0 {
		h.Findings = append(h.Findings, doctor.Findingf(doctor.Degraded, "the endpoint uses kernel UDP: %s", info.Reason))
	}
	if config.Port != 0 {
		settings.Addr = netip.AddrPortFrom(addr, 0).String()
		settings.Device = xnic.DeviceUDP
		e.spare, err = xnic.Open(settings)
		if err == nil { // without it a diagnosis is only less exact
			h.Spare = netip.MustParseAddrPort(e.spare.Addr())
		}
	}
	return h
}

func (h *Host) examine(addr netip.Addr) {
	facts, err := doctor.Gather(netip.PrefixFrom(addr, addr.BitLen()).String())
	if err != nil {
		h.Findings = []doctor.Finding{doctor.Findingf(doctor.Degraded, "%v", err)}
		return
	}
	report := doctor.Judge(facts)
	h.Findings = report.Findings
	for _, v := range report.Interfaces {
		h.Interface = v.Name
		h.MTU = v.MTU
		h.LeavesBy = v.Network.LeavesBy
		h.Findings = append(h.Findings, v.Findings...)
	}
}

func (e *endpoints) close() {
	for _, endpoint := range []*xnic.Endpoint{e.endpoint, e.spare} {
		if endpoint != nil {
			_ = endpoint.Close() // what was not delivered is in the report
		}
	}
}
