package link

import (
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/proto/wire"
)

// So many PTOs in a row suggest that the path drops packets with ECT(0): if none has arrived yet, and if some have.
const (
	ecnUnprovenPTOs = 3
	ecnProvenPTOs   = 12
)

var ecnBackoff = backoff.Policy{First: time.Second, Max: 10 * time.Minute}

// An ecnValidator checks that a path carries ECN, as RFC 9000, section 13.4.2 does. Its counts wrap.
type ecnValidator struct {
	acked      uint32 // the packets with ECT(0) that are acknowledged, less those that the peer is known to have missed
	marks      uint32 // as last reported
	unmarked   uint32 // likewise
	proven     bool   // one has arrived since ECN was last turned on
	resumeAt   time.Duration
	suspension backoff.Delay
}

func (v *ecnValidator) onAcked(packets int) {
	v.acked += uint32(packets)
	v.proven = true
}

// takeCounts returns how many more packets with ECT have arrived, with a mark and without.
func (v *ecnValidator) takeCounts(f *wire.Feedback) (marks, unmarked int) {
	marks = int(int32(f.CE - v.marks))
	unmarked = int(int32(f.ECT - f.CE - v.unmarked))
	v.marks = f.CE
	v.unmarked = f.ECT - f.CE
	return marks, unmarked
}

// validate takes the peer's count of packets with ECT, and reports false if some have lost it on the way.
func (v *ecnValidator) validate(arrived uint32) bool {
	valid := int32(arrived-v.acked) >= 0
	if !valid {
		v.acked = arrived
	}
	return valid
}

func (v *ecnValidator) suspects(ptoCount int) bool {
	return ptoCount >= ecnProvenPTOs || ptoCount >= ecnUnprovenPTOs && !v.proven
}

// onSilence restarts the back-off on a path that has carried ECN, where the likelier cause is a pause or an outage.
func (v *ecnValidator) onSilence() {
	if v.proven {
		v.suspension = 0
	}
}

// suspendECN sends without ECT(0) for a while, which doubles each time.
func (m *pathManager) suspendECN(now time.Duration) {
	m.ecn.resumeAt = now + m.ecn.suspension.Next(ecnBackoff)
	m.ecn.proven = false
	m.env.stats.ECNSuspended++
	m.setECN(false)
}

// setECN opens the present route afresh. If the device cannot, the direct one takes its place.
func (m *pathManager) setECN(on bool) {
	m.endSearch()
	m.options.ECN = on
	options := m.options
	var steered device.Path
	if m.steered() {
		steered = m.env.network.OpenPath(options) // before the old one is released, so that the port stays
	}
	sourcePort := options.SourcePort
	options.SourcePort = 0
	ownPort := m.env.network.OpenPath(options)
	options.ViaKernel = false
	m.direct = ownPort
	if m.options.ViaKernel {
		m.direct = m.env.network.OpenPath(options)
	}
	m.ownPort = ownPort
	switch {
	case steered != nil:
		m.use(steered, sourcePort)
	case ownPort != nil:
		m.use(ownPort, 0)
	default:
		m.useDirect()
	}
}
