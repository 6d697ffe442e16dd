package wire

// PathFrameLen is the size of a challenge frame and of a response frame.
const PathFrameLen = 1 + len(PathToken{})

// A PathToken is the random value that a challenge holds and its response repeats.
type PathToken [8]byte

// A PathFrame is a view of a challenge frame or a response frame, with which a station
// validates a peer's new address.
type PathFrame []byte

func validPathFrame(b []byte) bool {
	return (b[0] == frameChallenge || b[0] == frameResponse) && len(b) == PathFrameLen
}

// AppendChallenge appends a frame that asks the peer to repeat token.
func AppendChallenge(b []byte, token PathToken) []byte {
	return append(append(b, frameChallenge), token[:]...)
}

// AppendResponse appends a frame that repeats the token of a challenge.
func AppendResponse(b []byte, token PathToken) []byte {
	return append(append(b, frameResponse), token[:]...)
}

// IsChallenge reports whether the frame is a challenge rather than a response.
func (p PathFrame) IsChallenge() bool { return p[0] == frameChallenge }

// Token returns the frame's token.
func (p PathFrame) Token() PathToken { return PathToken(p[1:]) }

// RoundProbes is the number of path probes in a round.
const RoundProbes = 8

// Sizes of a path probe without its padding, and of a report.
const (
	ProbeLen  = 4
	ReportLen = 7
)

// Probing is a view of a path probe frame or a report frame.
type Probing []byte

func validProbing(b []byte) bool {
	isProbe := b[0] == frameProbe && len(b) >= ProbeLen && b[3] < RoundProbes
	return isProbe || b[0] == frameReport && len(b) == ReportLen
}

// AppendProbe appends a path probe. Any padding may follow it.
func AppendProbe(b []byte, round uint16, index uint8) []byte {
	return append(le.AppendUint16(append(b, frameProbe), round), index)
}

// Probe returns the fields of a path probe, or false for a report.
func (p Probing) Probe() (round uint16, index uint8, ok bool) {
	return le.Uint16(p[1:]), p[3], p[0] == frameProbe
}

// A Report says what has become of the path probes of a round. Bit i stands for probe i.
type Report struct {
	Round   uint16
	Arrived uint8
	Direct  uint8  // those that came without an RSS miss
	Queues  uint16 // of the interface that they came by
}

// Append appends the report's frame.
func (r *Report) Append(b []byte) []byte {
	b = le.AppendUint16(append(b, frameReport), r.Round)
	return le.AppendUint16(append(b, r.Arrived, r.Direct), r.Queues)
}

// Report returns the fields of a frame that is no path probe.
func (p Probing) Report() Report {
	return Report{Round: le.Uint16(p[1:]), Arrived: p[3], Direct: p[4], Queues: le.Uint16(p[5:])}
}
