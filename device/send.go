package device

import "net/netip"

// MaxBatch is the most frames that one Reserve lends.
const MaxBatch = 64

// A Sender is the half of a device that the protocol calls.
type Sender interface {
	// OpenPath returns a path, or nil if the device cannot meet the options SourcePort or
	// ViaKernel. It may allocate and consult the kernel's tables. Call it only for an authenticated
	// peer: a device on a wildcard address takes AF_XDP on the interfaces that its paths use.
	OpenPath(PathOptions) Path

	// GSOThreshold returns from how many datagrams a lone run arrives sooner on a path with the option GSO,
	// or zero if no run is to take such a path. The answer may change with any Receive or Flush.
	GSOThreshold() int

	// SendTo sends a copy of payload at once and keeps no state about the destination.
	// It serves handshakes and answers to strangers. local is as in PathOptions.
	// The datagram carries NotECT.
	SendTo(to netip.AddrPort, local netip.Addr, payload []byte)

	// Flush starts the transmission of everything that paths have committed, and
	// never blocks. It reports whether the device needs another Flush soon, because
	// the kernel has not taken or finished everything. With nothing to do it costs
	// a few nanoseconds.
	Flush() (again bool)
}

// PathOptions say where a path leads, and how its datagrams leave the host.
type PathOptions struct {
	To netip.AddrPort

	// Local is the source address on a device that is bound to a wildcard address. An answer
	// must come from the Datagram.Local of its request, or a NAT or firewall drops it.
	// If Local is not valid, the device picks the address.
	Local netip.Addr

	// SourcePort is 0 for the device's own port. Each positive value stands for an extra
	// port, which the device picks when the first path asks for that value, and keeps
	// until the last such path is released.
	SourcePort int

	// ViaKernel sends through the kernel's stack, on a device that otherwise bypasses it.
	// Other devices refuse it, since they have no second way to send.
	ViaKernel bool

	// GSO hands consecutive datagrams of one size to the kernel as one buffer, which it
	// segments (UDP_SEGMENT). A shorter datagram ends such a batch, and a Commit does not.
	// The batch may pass the datagrams of other paths, or fall behind them.
	// Use the path only while the device's GSOThreshold is above zero.
	GSO bool

	// ECN has the path's datagrams carry ECT0. Otherwise they carry NotECT, which may be slower.
	// A device can have paths of both kinds at a time.
	ECN bool
}

// A Path queues datagrams for one destination: reserve frames, fill them, and commit them.
type Path interface {
	// Reserve sets frames[:n] to buffers of size bytes, which is at most Info.MaxPayload. It may
	// lend fewer than len(frames), and lends none if all are in use until a later Flush.
	// On a GSO path each frame starts where the one before it ends.
	// The loan ends with the next call on the device or on any of its paths.
	Reserve(frames [][]byte, size int) (n int)

	// Commit queues the first len(frames) of the frames just reserved, for the next Flush.
	// The caller has cut each to the length of its datagram. If it cuts any but the last,
	// the device may have to move those that follow.
	Commit(frames [][]byte)

	// Suspect says that the peer has not answered for a while, so that the device
	// looks up the next hop afresh.
	Suspect()

	// Release ends the use of the path. What it has committed is still sent, and Receive
	// returns its ICMP errors from now on at the latest. A path from the device's own
	// port may be left to the garbage collector instead.
	Release()
}

// Ports is the rest of an address that a device has to itself, with no kernel behind it.
// A node manager gives out those ports, and answers on them.
type Ports interface {
	// Share has Receive offer each datagram for another port than the device's own to take.
	// If take declines it, the port is reported closed. The payload's loan ends with the call.
	Share(take func(port uint16, datagram Datagram) bool)

	// SendFrom is SendTo from such a port.
	SendFrom(port uint16, to netip.AddrPort, payload []byte)
}
