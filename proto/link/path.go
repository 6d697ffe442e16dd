package link

import (
	"math/bits"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// suspectAfter is the number of PTOs in a row that casts doubt on the direct route.
	suspectAfter = 8
	// ownPortAfter is the PTO at which a connection returns to the station's own port.
	ownPortAfter = 50 * time.Millisecond
)

// A pathOwner is the connection as its pathManager sees it. No ordinary packet leads to a call.
type pathOwner interface {
	makeReady()
	ping()
	wakeBy(time.Duration)
	onMTUShrunk(payload int, now time.Duration)
	onGSOSuspended()
}

// pathEnv is what the path managers of a station share.
type pathEnv struct {
	network device.Sender
	stats   *Stats
	hosts   hostSearches
	queues  int // of our own NIC
}

// A pathManager picks the route of a connection's packets: their source port, their size, and
// whether they leave directly, through the kernel or in GSO batches, and whether with ECN.
//
// It is told which packets arrive and which do not. Its parts each weigh that evidence for one
// property of the route. Where it is not enough, the manager runs a search with path probes,
// one search at a time. Only the manager opens and releases the device's paths.
type pathManager struct {
	current  device.Path
	search   *search // nil unless one is running
	reporter probeReporter
	options  device.PathOptions // of current
	mtu      mtuSearch
	gso      gsoDetector
	ecn      ecnValidator

	// No ordinary packet touches the rest.
	batches   device.Path // current with GSO, opened when first needed
	ownPort   device.Path // current from the station's own port
	direct    device.Path // ownPort without the kernel fallback
	fallback  kernelFallback
	ports     portSearch
	validator *pathValidator // nil unless the peer has been heard from another address
	local     netip.Addr     // the address that the peer sends to, where a wildcard device has told it
	round     uint16         // the number of our latest round of probes
	active    bool           // the connection is open, so searches may start
	owner     pathOwner
	rtt       *rttEstimator
	env       *pathEnv
}

func (m *pathManager) steered() bool { return m.options.SourcePort != 0 }

func (m *pathManager) maySearch() bool { return m.active && m.search == nil }

func (m *pathManager) searching(kind searchKind) bool {
	return m.search != nil && m.search.kind == kind
}

// mayUse reports whether the connection is known to use a local address, or may yet turn out to.
func (m *pathManager) mayUse(local netip.Addr) bool { return !m.local.IsValid() || m.local == local }

// onHandshake takes the path and the largest datagram that a handshake has settled.
// A dial that is welcomed again keeps its route, which may be the kernel fallback.
func (m *pathManager) onHandshake(to addrPair, bind bool, agreed int) {
	m.mtu = newMTUSearch(agreed)
	m.local = to.local
	if bind || m.current == nil {
		m.connect(to, bind, 0)
	}
}

// connect sends directly and from the station's own port on a new path. An initiator does not
// bind its source address, so that it follows the routing table when that changes.
func (m *pathManager) connect(to addrPair, bind bool, now time.Duration) {
	m.endSearch()
	m.useOwnPort()
	m.local = to.local
	m.options = device.PathOptions{To: to.remote, ECN: true}
	m.ecn = ecnValidator{acked: m.ecn.acked, marks: m.ecn.marks, unmarked: m.ecn.unmarked}
	if bind {
		m.options.Local = to.local
	}
	m.direct = m.env.network.OpenPath(m.options)
	m.useDirect()
	m.gso = gsoDetector{countFrom: now}
}

// setActive allows searches, or ends and forbids them.
func (m *pathManager) setActive(active bool) {
	m.active = active
	m.endSearch()
}

// use switches to another path, and releases the last unless that is from the station's own port.
func (m *pathManager) use(path device.Path, sourcePort int) {
	if m.batches != nil {
		m.batches.Release()
		m.batches = nil
	}
	if m.steered() {
		m.current.Release()
	}
	m.current = path
	m.options.SourcePort = sourcePort
}

// useOwnPort gives up a port that a search has found. Only the station's own port hears resets,
// and ICMP errors at once, and a firewall may stop letting another through.
func (m *pathManager) useOwnPort() {
	if m.steered() {
		m.use(m.ownPort, 0)
	}
}

// setFallback starts or ends the kernel fallback. Only an MTU search outlasts that.
func (m *pathManager) setFallback(path device.Path, on bool) {
	if !m.searching(searchMTU) {
		m.endSearch()
	}
	m.use(path, 0)
	m.ownPort = path
	m.options.ViaKernel = on
	m.fallback = kernelFallback{}
}

func (m *pathManager) useDirect() { m.setFallback(m.direct, false) }

// gsoPath returns the path for GSO batches, or nil if there is none to use now.
func (m *pathManager) gsoPath(now time.Duration) device.Path {
	if now < m.gso.resumeAt || m.env.network.GSOThreshold() == 0 {
		return nil
	}
	if m.batches == nil {
		options := m.options
		options.GSO = true
		m.batches = m.env.network.OpenPath(options)
	}
	return m.batches
}

// pathFor returns the path of a run. One with GSO needs a gsoPath first.
func (m *pathManager) pathFor(gso bool) device.Path {
	if gso {
		return m.batches
	}
	return m.current
}

func (m *pathManager) onAcked(p runPart, now time.Duration) {
	if m.mtu.losses > 0 {
		disproved := m.mtu.onAcked(p.largestSize())
		if disproved && m.searching(searchMTU) {
			m.endSearch()
		}
	}
	if p.run.ecn {
		m.ecn.onAcked(p.packets.len())
	}
	if p.segmented() {
		m.gso.onDelivered(p.run.sentAt)
	}
	switch {
	case !m.options.ViaKernel:
	case !p.run.fallback && !p.run.gso: // the direct route works, and the peer was only late
		m.useDirect()
	case m.maySearch() && now >= m.fallback.trialAt:
		m.fallback.startTrial(now)
		m.startSearch(searchDirect, now)
	}
}

// onLost counts a loss against the packet's size and against GSO, since either may be the cause.
func (m *pathManager) onLost(lane wire.Lane, p sentPacket, weight int, now time.Duration) {
	blackHole := m.mtu.onLost(p.size(), weight)
	if blackHole && m.maySearch() {
		m.mtu.startShrinking()
		m.startSearch(searchMTU, now)
	}
	if !p.run.gso {
		return
	}
	suspended := m.gso.onLost(lane, p.witness(), p.run.sentAt, now)
	if suspended {
		m.env.stats.TrainsSuspended++
		m.owner.onGSOSuspended()
	}
}

// onPTO takes the number of PTOs in a row on a lane, and the size of its oldest packet in flight.
func (m *pathManager) onPTO(count, size int, now time.Duration) {
	pto := m.rtt.pto(count)
	if m.options.ECN && m.ecn.suspects(count) {
		m.ecn.onSilence()
		m.suspendECN(now)
	}
	if count > 1 && pto >= ownPortAfter {
		m.useOwnPort()
	}
	if count%suspectAfter == 0 {
		m.direct.Suspect()
	}
	// With a long RTT, suspectAfter PTOs take too long. Three will do if no large packet is missing.
	silent := count >= suspectAfter || count > 2 && pto == maxPTO && m.mtu.losses == 0
	sizeToBlame := m.searching(searchMTU) && m.search.answered()
	switch {
	case !silent || sizeToBlame:
	case count%4 == 2 && m.options.ViaKernel:
		// One PTO probe in four goes directly, in case it is the kernel's route that is blocked.
		// With so few, two peers that both need the fallback mostly use it at the same time.
		m.useDirect()
	case count%4 != 2 && !m.options.ViaKernel:
		kernel := m.env.network.OpenPath(device.PathOptions{To: m.options.To, Local: m.options.Local, ViaKernel: true, ECN: m.options.ECN})
		if kernel != nil {
			m.setFallback(kernel, true)
			m.fallback = kernelFallback{lostSize: size}
		}
	}
}

// onProgress is called now and then while packets are being acknowledged.
func (m *pathManager) onProgress(now time.Duration) {
	if !m.options.ECN && m.maySearch() && now >= m.ecn.resumeAt {
		m.setECN(true)
		m.owner.ping() // If we send only ACKs, nothing else would show that they are dropped.
	}
	if m.maySearch() && m.mtu.mayRaise(now) {
		m.mtu.startRaising(now)
		m.startSearch(searchMTU, now)
	}
}

// onPeerRSSMiss takes the peer's word that our packets miss the queue that it reads.
func (m *pathManager) onPeerRSSMiss(now time.Duration) {
	if now < m.ports.nextAt || !m.maySearch() {
		return
	}
	granted := m.env.hosts.begin(m.options.To.Addr(), now)
	if granted {
		m.ports.start(now)
		m.startSearch(searchPort, now)
	}
}

// planPorts opens the next source ports, and reports false if the device has none left.
func (m *pathManager) planPorts(s *search) bool {
	options := m.options
	for i := range s.routes {
		options.SourcePort = 1 + s.rounds*wire.RoundProbes + i
		path := m.env.network.OpenPath(options)
		if path == nil {
			return i > 0
		}
		s.routes[i] = route{path: path, sourcePort: options.SourcePort}
	}
	return true
}

// judgePorts moves to the first port whose probe hit the peer's queue.
func (m *pathManager) judgePorts(s *search, now time.Duration) (done bool) {
	host := m.options.To.Addr()
	if s.report.Direct == 0 {
		done = s.silent == 0 && s.rounds*wire.RoundProbes >= portsPerQueue*int(s.report.Queues)
		if done {
			m.ports.onFailure(m.env.hosts.fail(host, now))
		}
		return done
	}
	if hit := &s.routes[bits.TrailingZeros8(s.report.Direct)]; hit.path != nil {
		m.use(hit.path, hit.sourcePort)
		hit.path = nil
		m.env.stats.Steered++
		delete(m.env.hosts, host) // ports do matter to its NIC
	}
	m.ports.onSuccess(now, m.rtt.smoothed)
	return true
}

func (m *pathManager) judgeMTU(s *search, now time.Duration) (done bool) {
	payload, done := m.mtu.judge(s)
	if !done {
		return false
	}
	if payload < m.mtu.payload {
		m.env.stats.Shrunk++
		m.gso = gsoDetector{countFrom: now} // the losses were not the fault of GSO
		m.owner.onMTUShrunk(payload, now)
	}
	m.mtu.settle(payload, now)
	return true
}

func (m *pathManager) judgeDirect(s *search) (done bool) {
	wasNeeded := m.fallback.needed
	works := m.fallback.judge(s)
	if works {
		m.useDirect()
	} else if m.fallback.needed && !wasNeeded {
		m.env.stats.Detours++
	}
	return works || s.rounds >= trialRounds
}
