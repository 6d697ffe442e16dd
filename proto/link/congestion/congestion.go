// Package congestion decides how many packets a connection may have in flight.
package congestion

import "time"

// Windows count packets, as the queues of NICs and sockets do.
const (
	InitialWindow = 32
	MaxWindow     = 1024
	MaxBatch      = 44 // the most packets of 1,500 bytes that one GSO batch holds
)

// A Controller is told the fate of each packet that counts as in flight.
type Controller interface {
	// Window returns how many packets may be in flight. It is read after each ACK frame and loss.
	Window() int
	// OnSent is given the number of packets in flight, those just sent included.
	OnSent(inFlight int)
	// OnWindowFull says that the window has held a packet back.
	OnWindowFull()
	// OnSample comes before the calls of OnAcked for the same ACK frame.
	OnSample(Sample)
	// OnAcked is given some packets that were sent together, and the position of the first.
	OnAcked(packets int, first Position)
	// OnLost is told whether the earlier packets of the same GSO batch were all lost too.
	OnLost(p Position, withFirst bool)
	// OnGSOSuspended says that the recent losses of GSO batches were not due to congestion.
	OnGSOSuspended()
}

// A Position is a packet's place in a GSO batch.
type Position uint8

// The positions.
const (
	NoBatch Position = iota
	BatchFirst
	BatchRest
)

// A Sample is what an ACK frame shows of the path.
type Sample struct {
	Now    time.Duration
	SentAt time.Duration // of the largest packet acknowledged
	RTT    time.Duration // of that packet, less the peer's ACK delay
	ECNCE  int           // packets newly reported as marked, which wire version 2 cannot do
}
