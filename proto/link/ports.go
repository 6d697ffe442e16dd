package link

import (
	"maps"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/backoff"
)

const (
	// A search tries portsPerQueue ports for each of the peer's queues. With an even
	// hash it then fails once in 400 times.
	portsPerQueue = 6
	// failedSearchGap is the least pause after a search that has found nothing.
	failedSearchGap = 500 * time.Millisecond
)

var (
	portBackoff = backoff.Policy{First: 10 * time.Millisecond, Max: time.Minute}
	hostBackoff = backoff.Policy{First: failedSearchGap, Max: 16 * time.Second}
)

// A portSearch paces a connection's searches for a source port that the peer's RSS hash maps
// to the queue that the peer reads. A search needs to know neither the hash nor the queue.
type portSearch struct {
	nextAt time.Duration
	gap    backoff.Delay
}

// start doubles the pause between searches, unless the peer has reported no RSS miss for that long.
func (p *portSearch) start(now time.Duration) {
	gap := p.gap.Next(portBackoff)
	if now-p.nextAt >= gap {
		p.gap = backoff.Delay(portBackoff.First)
	}
	p.nextAt = now + max(p.gap.Last(), failedSearchGap)
}

// onSuccess allows for the reports of RSS misses that are still on their way.
func (p *portSearch) onSuccess(now, rtt time.Duration) { p.nextAt = now + p.gap.Last() + 2*rtt }

func (p *portSearch) onFailure(retryAt time.Duration) {
	p.gap = max(p.gap, backoff.Delay(failedSearchGap))
	p.nextAt = max(p.nextAt, retryAt)
}

// hostSearches limits the port searches for each host. The peers on a host share a NIC, and
// if its hash ignores ports, each connection would spend a whole search to learn the same.
type hostSearches map[netip.Addr]hostSearch

type hostSearch struct {
	running   bool
	contested bool // another connection has asked meanwhile
	nextAt    time.Duration
	gap       backoff.Delay
}

// begin reports whether a search may start, which must then be ended.
func (s hostSearches) begin(host netip.Addr, now time.Duration) bool {
	h := s[host]
	if now < h.nextAt {
		return false
	}
	h.contested = h.running
	h.running = true
	s[host] = h
	return !h.contested
}

func (s hostSearches) end(host netip.Addr) {
	if h := s[host]; h.running {
		h.running = false
		s[host] = h
	}
}

// fail notes that every port was tried in vain, and returns when that connection may try
// again. Those that waited get the next turns, since the fault may be this one peer's.
func (s hostSearches) fail(host netip.Addr, now time.Duration) (retryAt time.Duration) {
	h := s[host]
	gap := h.gap.Next(hostBackoff)
	s[host] = hostSearch{nextAt: now + gap, gap: h.gap}
	if h.contested {
		return now + min(4*gap, portBackoff.Max)
	}
	return now + gap
}

func (s hostSearches) expire(now time.Duration) {
	maps.DeleteFunc(s, func(_ netip.Addr, h hostSearch) bool { return !h.running && now-h.nextAt >= hostBackoff.Max })
}
