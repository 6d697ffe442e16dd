package stat

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/statsock"
	"github.com/xnic-net/xnic/proto/call"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/socket"
)

// waitsShown is how many of an endpoint's waits the text has room for.
const waitsShown = 8

type page struct{ strings.Builder }

func (p *page) row(label, format string, args ...any) {
	fmt.Fprintf(p, "  %-9s %s\n", label, fmt.Sprintf(format, args...))
}

// Text returns a paragraph for each entry, with rates since an earlier snapshot, which may be zero.
func (s *Snapshot) Text(earlier Snapshot) string {
	var p page
	before := map[key]Entry{}
	for _, e := range earlier.Entries {
		before[e.key] = e
	}
	for _, e := range s.Entries {
		p.heading(&e, s.Time)
		if e.Endpoint != nil {
			p.endpoint(e.Endpoint)
		} else if e.Manager != nil {
			p.manager(e.Manager)
		}
		p.rates(new(before[e.key]), &e)
		if e.Endpoint != nil {
			p.waits(e.Endpoint, e.Rank != statsock.NoRank && !e.Endpoint.Provider)
		}
		p.WriteString("\n")
	}
	p.sharedAddresses(s.Entries)
	if len(s.Entries) == 0 {
		p.WriteString("no endpoint or node manager found\n")
	}
	for _, note := range s.Notes {
		p.WriteString(note + "\n")
	}
	return p.String()
}

func (p *page) heading(e *Entry, now time.Time) {
	title := string(e.Role)
	if e.Rank != statsock.NoRank {
		title = fmt.Sprint("rank ", e.Rank)
	}
	title = strings.TrimSpace(title + " " + e.Addr)
	if e.OwnAddr != "" {
		title += " (shared, by " + e.OwnAddr + ")"
	}
	fmt.Fprintf(p, "%s  pid %d (%s), uid %d, netns %d\n", title, e.PID, e.Command, e.UID, e.Netns)
	if e.Trouble != "" && e.AnsweredAt.IsZero() {
		p.row("silent", "%s", e.Trouble)
	} else if e.Trouble != "" {
		p.row("silent", "%s; this is its answer of %v ago", e.Trouble, now.Sub(e.AnsweredAt).Round(time.Second))
	}
}

func (p *page) endpoint(e *Endpoint) {
	s := &e.Stats
	m := &e.Stats.Messages
	p.row("device", "%v", e.Info)
	for _, i := range e.Interfaces {
		p.row("interface", "%v", i)
	}
	if e.Info.Capture != "" {
		p.row("capture", "%s", e.Info.Capture)
	}
	p.row("sent", "%d short, %d eager, %d rendezvous, %d remote accesses",
		m.ShortSent, m.EagerSent, m.RendezvousSent, m.Accesses)
	p.row("received", "%d short, %d eager, %d rendezvous, %d remote accesses",
		m.ShortReceived, m.EagerReceived, m.RendezvousReceived, m.AccessesServed)
	p.row("flow", "%d peers, %d credit stalls, %d unexpected bytes, %d messages without a receive",
		m.Peers, m.CreditStalls, m.UnexpectedBytes, m.Queued)
	p.streams(&s.Sockets)
	p.calls(&s.Calls)
	if s.Shared.Sent+s.Shared.Received > 0 {
		p.row("shared", "%d frames out, %d in, %d peers", s.Shared.Sent, s.Shared.Received, s.Shared.Peers)
	}
	if s.Node.Sent+s.Node.Received > 0 {
		p.row("manager", "%d frames out, %d in", s.Node.Sent, s.Node.Received)
	}
	p.network(&s.Link, &s.Device, e.RoundTrips)
}

func (p *page) streams(s *socket.Stats) {
	if *s != (socket.Stats{}) {
		p.row("streams", "%d open; %d dialed, %d accepted, %d refused; %d bytes out, %d in, %d unread",
			s.Open, s.Dialed, s.Accepted, s.Refused, s.BytesSent, s.BytesReceived, s.BufferedBytes)
	}
}

func (p *page) calls(c *call.Stats) {
	if c.Served+c.Overloaded+c.Expired > 0 || c.Serving > 0 {
		p.row("calls in", "%d served, %d in progress; %d turned away for overload, %d expired", c.Served, c.Serving, c.Overloaded, c.Expired)
	}
	if c.Made > 0 {
		p.row("calls out", "%d made, %d in progress; %d replies came too late", c.Made, c.Calling, c.LateReplies)
	}
}

func (p *page) manager(m *Manager) {
	s := &m.Stats
	p.row("device", "%s", cmp.Or(m.Device, "none until a client comes"))
	p.row("serving", "%d clients, %d keys, %d connections, %d channels", s.Clients, s.Keys, s.Connections, s.Channels)
	p.row("relayed", "%d frames, %d bytes queued; %d clients refused, %d cut off", s.Relayed, s.QueuedBytes, s.Refused, s.CutOff)
	p.network(&s.Link, &s.Device, m.RoundTrips)
}

// network prints nothing for an endpoint that has had no use for it.
func (p *page) network(l *link.Stats, d *device.Stats, trips link.RoundTrips) {
	if *l == (link.Stats{}) && *d == (device.Stats{}) {
		return
	}
	trip := "no round trip measured"
	if trips.Connections > 0 {
		trip = fmt.Sprintf("round trip %v, longest %v", trips.Mean.Round(100), trips.Longest.Round(100))
	}
	p.row("packets", "%d out, %d in, %d resent; %s", l.PacketsSent, l.PacketsReceived, l.Resent, trip)
	if d.DPDKSent+d.DPDKReceived > 0 {
		p.row("path", "DPDK %d out, %d in", d.DPDKSent, d.DPDKReceived)
	} else {
		p.row("path", "AF_XDP %d out, %d in; kernel %d out, %d in; %d steering misses",
			d.XDPSent, d.XDPReceived, d.KernelSent, d.KernelReceived, d.Missed)
	}
	if l.InTrains+l.FromTrains > 0 {
		p.row("trains", "%d packets out, %d in; suspended %d times", l.InTrains, l.FromTrains, l.TrainsSuspended)
	}
	if l.Detours > 0 {
		p.row("detours", "%d times, only what the kernel sent reached a peer; in zero-copy mode, try XNIC_COPY=1", l.Detours)
	}
	if l.Paced+l.Marked+l.MarksReceived+l.Late+l.ECNSuspended > 0 {
		p.row("congestion", "paced %d times; ECN marks on %d packets out, %d in, suspended %d times; %d lost packets came late",
			l.Paced, l.Marked, l.MarksReceived, l.ECNSuspended, l.Late)
	}
	if l.Migrations > 0 {
		p.row("migrations", "%d times, a connection followed its peer to a new address", l.Migrations)
	}
	p.row("dropped", "by this host %d out, %d in; %d malformed, %d forged", d.SendDropped, d.ReceiveDropped, l.Malformed, l.Forged)
}

func (p *page) rates(before, now *Entry) {
	seconds := now.AnsweredAt.Sub(before.AnsweredAt).Seconds()
	if before.AnsweredAt.IsZero() || seconds <= 0 {
		return
	}
	rate := func(from, to uint64) float64 { return float64(to-from) / seconds }
	if now.Manager != nil {
		a := &before.Manager.Stats
		b := &now.Manager.Stats
		p.row("a second", "%.0f frames, %.0f resends", rate(a.Relayed, b.Relayed), rate(a.Link.Resent, b.Link.Resent))
		return
	}
	sent := func(m *msg.Stats) uint64 { return m.ShortSent + m.EagerSent + m.RendezvousSent }
	received := func(m *msg.Stats) uint64 { return m.ShortReceived + m.EagerReceived + m.RendezvousReceived }
	a := &before.Endpoint.Stats
	b := &now.Endpoint.Stats
	p.row("a second", "%.0f messages out, %.0f in, %.0f resends",
		rate(sent(&a.Messages), sent(&b.Messages)), rate(received(&a.Messages), received(&b.Messages)), rate(a.Link.Resent, b.Link.Resent))
	if b.Sockets != (socket.Stats{}) {
		p.row("", "%.0f stream bytes out, %.0f in",
			rate(a.Sockets.BytesSent, b.Sockets.BytesSent), rate(a.Sockets.BytesReceived, b.Sockets.BytesReceived))
	}
	if b.Calls != (call.Stats{}) {
		p.row("", "%.0f calls served, %.0f made", rate(a.Calls.Served, b.Calls.Served), rate(a.Calls.Made, b.Calls.Made))
	}
}

func (p *page) waits(e *Endpoint, inJob bool) {
	shown := e.Waits[:min(len(e.Waits), waitsShown)]
	for _, w := range shown {
		label := "pending"
		if w.Blocked {
			label = "blocked"
		}
		p.row(label, "%v in %s, %s%s: waits for %s", w.Age.Round(100*time.Millisecond), w.Op, peerOf(&w, inJob), tagOf(&w), w.For)
	}
	if e.Pending > len(shown) {
		p.row("pending", "%d more", e.Pending-len(shown))
	}
}

func peerOf(w *msg.Wait, inJob bool) string {
	noun := "peer"
	if inJob {
		noun = "rank"
	}
	if w.Peer < 0 {
		return "any " + noun
	}
	return fmt.Sprintf("%s %d (%s)", noun, w.Peer, w.PeerAddr)
}

func tagOf(w *msg.Wait) (text string) {
	switch {
	case w.Call != 0:
		text = fmt.Sprint(", number ", w.Call)
	case w.Tag == nil:
	case w.Ignore == msg.AnyTag:
		text = ", any tag"
	case w.Ignore != 0:
		text = fmt.Sprintf(", tag %#x ignoring %#x", *w.Tag, w.Ignore)
	default:
		text = fmt.Sprint(", tag ", *w.Tag)
	}
	if w.Space != 0 {
		text += fmt.Sprint(", space ", w.Space)
	}
	return text
}
