package wire

// FeedbackLen is the size of a feedback frame.
const FeedbackLen = 14

// Feedback is what a receiver tells its peer's congestion control, beside its acknowledgements.
type Feedback struct {
	// ECT counts the packets that needed acknowledging and came with ECT(0) or CE, and CE
	// counts the latter alone. Both wrap.
	ECT, CE uint32
	// Window is the peer's share of the receiver's backlog, in packets, and IdleWindow its share after a pause.
	Window, IdleWindow uint16
	// Epoch follows the receiver's clock.
	Epoch uint8
}

// Append appends the frame.
func (f *Feedback) Append(b []byte) []byte {
	b = append(b, frameFeedback, f.Epoch)
	b = le.AppendUint32(b, f.ECT)
	b = le.AppendUint32(b, f.CE)
	b = le.AppendUint16(b, f.Window)
	return le.AppendUint16(b, f.IdleWindow)
}

// A FeedbackFrame is a view of a feedback frame.
type FeedbackFrame []byte

// Feedback returns its content.
func (b FeedbackFrame) Feedback() Feedback {
	return Feedback{Epoch: b[1], ECT: le.Uint32(b[2:]), CE: le.Uint32(b[6:]), Window: le.Uint16(b[10:]), IdleWindow: le.Uint16(b[12:])}
}
