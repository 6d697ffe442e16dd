package cluster

import (
	"cmp"
	"net/netip"
	"os"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/doctor"
)

// A Host is what a host says of itself.
type Host struct {
	Name      string `json:"name"`
	Interface string `json:"interface"`
	MTU       int    `json:"mtu"`
	// Addr is invalid if no endpoint could be opened, and Findings then says why.
	Addr netip.AddrPort `json:"addr"`
	// Spare is on another port. It tells a blocked port from a blocked host.
	Spare    netip.AddrPort   `json:"spare,omitzero"`
	Device   xnic.Device      `json:"device"`
	Attach   xnic.Attach      `json:"attach,omitempty"`
	ZeroCopy bool             `json:"zero_copy"`
	Findings []doctor.Finding `json:"findings"`
}

// A station holds a host's endpoints. Either may be nil.
type station struct {
	endpoint, spare *xnic.Endpoint
}

// open turns trouble into findings, since the other hosts are still to be checked.
func (s *station) open(config Config, addr netip.Addr, key []byte) Host {
	hostname, _ := os.Hostname() // a name is only a hint
	h := Host{Name: cmp.Or(os.Getenv("XNIC_HOST"), os.Getenv("PMI_HOSTNAME"), hostname), Device: "none"}
	h.examine(addr)

	var err error
	settings := xnic.Config{Addr: netip.AddrPortFrom(addr, config.Port).String(), Key: key, PeerTimeout: config.Timeout}
	if s.endpoint, err = xnic.Open(settings); err != nil {
		h.Findings = append(h.Findings, doctor.Findingf(doctor.Broken, "%v", err))
		return h
	}
	info := s.endpoint.Info()
	h.Addr, h.Device, h.Attach, h.ZeroCopy = netip.MustParseAddrPort(info.Addr), info.Device, info.Attach, info.ZeroCopy
	if info.Device == xnic.DeviceUDP && doctor.Worst(h.Findings).Compare(doctor.Degraded) < 0 {
		h.Findings = append(h.Findings, doctor.Findingf(doctor.Degraded, "the endpoint uses kernel UDP: %s", info.Reason))
	}
	if config.Port != 0 {
		settings.Addr, settings.Device = netip.AddrPortFrom(addr, 0).String(), xnic.DeviceUDP
		if s.spare, err = xnic.Open(settings); err == nil { // without it a diagnosis is only less exact
			h.Spare = netip.MustParseAddrPort(s.spare.Addr())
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
		h.Interface, h.MTU, h.Findings = v.Name, v.MTU, append(h.Findings, v.Findings...)
	}
}

func (s *station) close() {
	for _, endpoint := range []*xnic.Endpoint{s.endpoint, s.spare} {
		if endpoint != nil {
			_ = endpoint.Close() // what was not delivered is in the report
		}
	}
}
