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
