package stat

import "fmt"

// A sharedAddress is the same for all the endpoints that share one.
type sharedAddress struct {
	addr  string
	uid   uint32
	netns uint64
}

// sharedAddresses adds a paragraph for each shared address, which shows how its load is spread.
func (p *page) sharedAddresses(entries []Entry) {
	var addresses []sharedAddress
	members := map[sharedAddress][]Entry{}
	for _, e := range entries {
		if e.OwnAddr == "" {
			continue
		}
		a := sharedAddress{addr: e.Addr, uid: e.UID, netns: e.Netns}
		if members[a] == nil {
			addresses = append(addresses, a)
		}
		members[a] = append(members[a], e)
	}
	for _, a := range addresses {
		fmt.Fprintf(p, "shared address %s  %d endpoints, uid %d, netns %d\n", a.addr, len(members[a]), a.uid, a.netns)
		for _, e := range members[a] {
			p.member(&e)
		}
		p.WriteString("\n")
	}
}

func (p *page) member(e *Entry) {
	if e.Trouble != "" || e.Endpoint == nil {
		p.row("member", "%s, pid %d: silent", e.OwnAddr, e.PID)
		return
	}
	s := &e.Endpoint.Stats
	p.row("member", "%s, pid %d, %s: %d peers, %d streams open, %d calls served",
		e.OwnAddr, e.PID, e.Endpoint.Info.Device, s.Messages.Peers, s.Sockets.Open, s.Calls.Served)
}
