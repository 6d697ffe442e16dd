package msg

// Stats counts an engine's messages.
type Stats struct {
	ShortSent          uint64 `json:"short_sent"`
	EagerSent          uint64 `json:"eager_sent"`
	RendezvousSent     uint64 `json:"rendezvous_sent"`
	ShortReceived      uint64 `json:"short_received"`
	EagerReceived      uint64 `json:"eager_received"`
	RendezvousReceived uint64 `json:"rendezvous_received"`
	// EarlyReceived counts the rendezvous messages and puts whose payload needed no round trip.
	EarlyReceived uint64 `json:"early_received"`
	// Unexpected counts messages that arrived before their receive.
	Unexpected uint64 `json:"unexpected"`
	// CreditStalls counts the times that a sender had to ask for credit, and
	// Demoted the messages that went by rendezvous for lack of it.
	CreditStalls uint64 `json:"credit_stalls"`
	Demoted      uint64 `json:"demoted"`
	// Unpaid counts the short messages that left without credit. Each counts as short or as
	// demoted once the peer has answered.
	Unpaid uint64 `json:"unpaid"`
	// Revoked counts the receives from AnyPeer that were taken from a silent peer for another.
	Revoked uint64 `json:"revoked"`
	// Prefetched counts the messages of slow peers that were moved into the pool, to free such a receive.
	Prefetched uint64 `json:"prefetched"`
	// Buffered counts the long messages of the libfabric provider that were stored, since their receive was late.
	Buffered uint64 `json:"buffered"`
	// Accesses counts the operations on remote memory that we started, and
	// AccessesServed those that peers made on ours.
	Accesses       uint64 `json:"accesses"`
	AccessesServed uint64 `json:"accesses_served"`
	// Attachments counts the long payloads of sockets and calls that we sent on the bulk lane.
	Attachments uint64 `json:"attachments"`
	// SentInPlace and ReceivedInPlace count the loans that needed no copy.
	SentInPlace     uint64 `json:"sent_in_place"`
	ReceivedInPlace uint64 `json:"received_in_place"`

	// The rest are present amounts.
	Peers           int `json:"peers"`
	Requests        int `json:"requests"`         // operations, until their results are collected
	Sends           int `json:"sends"`            // sends and accesses that have not completed
	Buffers         int `json:"buffers"`          // loans, and copies of messages that wait for credit
	Queued          int `json:"queued"`           // messages that wait for a receive
	Envelopes       int `json:"envelopes"`        // those whose payload is still at the sender
	UnexpectedBytes int `json:"unexpected_bytes"` // the charge of the others
	DepartedBytes   int `json:"departed_bytes"`   // the part of that from peers that have gone
	PromisedBytes   int `json:"promised_bytes"`   // credit that peers hold
	CreditBytes     int `json:"credit_bytes"`     // credit that we hold
}

// Stats returns the counters.
func (e *Engine) Stats() Stats {
	stats, usage := e.stats, e.pool.Usage()
	stats.Peers = e.peers.live
	stats.Requests = e.ops.pool.Out
	stats.Buffers = e.loans.buffers.Out
	stats.Queued = e.store.Len()
	stats.Envelopes = usage.Envelopes
	stats.UnexpectedBytes = usage.Stored
	stats.DepartedBytes = usage.Departed
	stats.PromisedBytes = usage.Promised
	for p := range e.peers.all() {
		stats.CreditBytes += p.sender.credit.Bytes()
	}
	return stats
}
