package cluster

import (
	"cmp"
	"time"
)

// A Pair is what two hosts have found out about the network between them.
type Pair struct {
	A       int  `json:"a"` // indices of Report.Hosts
	B       int  `json:"b"`
	Reached bool `json:"reached"`
	// OtherPortReached says that the hosts reach each other on ports that they picked.
	OtherPortReached bool   `json:"other_port_reached,omitempty"`
	Trouble          string `json:"trouble,omitempty"`

	Out  Way `json:"a_to_b,omitzero"`
	Back Way `json:"b_to_a,omitzero"`
	// Latency is half the median round trip of a short message.
	Latency time.Duration `json:"latency_ns,omitempty"`
}

// A Way is one direction of a pair.
type Way struct {
	// SentByXDP and ReceivedByXDP say where each end counted most short messages.
	SentByXDP     bool `json:"sent_by_xdp"`
	ReceivedByXDP bool `json:"received_by_xdp"`
	// Detour says that the sender goes through its kernel, since its AF_XDP frames do not arrive.
	Detour bool `json:"detour,omitempty"`
	// AgreedPayload is the largest UDP payload that both ends take, and Payload the
	// largest that arrives.
	AgreedPayload int `json:"agreed_payload"`
	Payload       int `json:"payload"`
}

// pairUp joins what each of two hosts has seen of the other.
func pairUp(views [][]view) (pairs []Pair) {
	for a := range views {
		for b := a + 1; b < len(views); b++ {
			ab, ba := views[a][b], views[b][a]
			pairs = append(pairs, Pair{
				A: a, B: b, Reached: ab.Reached && ba.Reached, OtherPortReached: ab.SpareReached && ba.SpareReached,
				Trouble: cmp.Or(ab.Trouble, ba.Trouble), Out: wayOf(ab, ba), Back: wayOf(ba, ab), Latency: ab.RoundTrip / 2,
			})
		}
	}
	return pairs
}

func wayOf(from, to view) Way {
	return Way{SentByXDP: from.Sent, ReceivedByXDP: to.Received, Detour: from.Detour, AgreedPayload: from.Agreed, Payload: from.Payload}
}

func (p Pair) works() bool  { return p.Reached && p.Trouble == "" }
func (p Pair) payload() int { return min(p.Out.Payload, p.Back.Payload) }

func (w Way) path() string {
	switch {
	case w.SentByXDP && w.ReceivedByXDP:
		return "xdp"
	case w.SentByXDP:
		return "xdp>udp"
	case w.ReceivedByXDP:
		return "udp>xdp"
	}
	return "udp"
}
