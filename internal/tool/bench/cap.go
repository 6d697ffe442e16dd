package bench

import (
	"fmt"
	"slices"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// A CapReport shows what a small Config.MaxUnexpected at the receiver costs.
type CapReport struct {
	Conditions
	Rows []CapRow `json:"rows"`
}

// A CapRow is for one size of message and one cap.
type CapRow struct {
	Size     int      `json:"size"`
	Cap      int      `json:"cap"`
	Blocking SendRate `json:"blocking"`
	Windowed SendRate `json:"windowed"`
}

// A SendRate is how one way of sending fared.
type SendRate struct {
	MessageRate float64 `json:"messages_per_second"`
	Demoted     float64 `json:"demoted_share"` // of the messages, to rendezvous
	Unpaid      float64 `json:"unpaid_share"`  // of the messages, sent without credit; the receiver may still demote them
}

// Cap compares blocking sends with windows of non-blocking ones, under each cap, to a
// receiver that posts no receive ahead.
func Cap(h *Harness) (fmt.Stringer, error) {
	if err := h.openLab(lab.Config{}); err != nil {
		return nil, err
	}
	rounds, err := alternateWorkers[[]CapRow](h, collect(h.Caps, func(limit int) contender {
		return contender{Name: Contender("cap " + FormatSize(limit)), Workload: "cap", MaxUnexpected: limit}
	})...)
	if err != nil {
		return nil, err
	}
	r := CapReport{Conditions: h.conditions}
	for i := range h.Sizes {
		for _, ofCap := range rounds {
			r.Rows = append(r.Rows, summarize(ofCap)[i])
		}
	}
	return r, nil
}

func measureCap(w *worker) (any, error) {
	var rows []CapRow
	t := w.sessions[0]
	sent := func(s xnic.Stats) uint64 {
		return s.Messages.ShortSent + s.Messages.EagerSent + s.Messages.RendezvousSent
	}
	for _, size := range w.Sizes {
		row := CapRow{Size: size, Cap: w.MaxUnexpected}
		rates := []*SendRate{&row.Blocking, &row.Windowed}
		if w.Round%2 == 1 {
			slices.Reverse(rates)
		}
		for _, rate := range rates {
			w.conn.transport = unposted{endpointTransport: t, blocking: rate == &row.Blocking}
			var f Figures
			before := t.endpoint.Stats()
			if err := w.conn.stream(size, &f); err != nil {
				return nil, err
			}
			after := t.endpoint.Stats()
			rate.MessageRate = f.MessageRate
			messages := float64(sent(after) - sent(before))
			rate.Demoted = ratio(float64(after.Messages.Demoted-before.Messages.Demoted), messages)
			rate.Unpaid = ratio(float64(after.Messages.Unpaid-before.Messages.Unpaid), messages)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func serveUnposted(w *worker) error { return serve(unposted{endpointTransport: w.sessions[0]}) }

// An unposted transport streams to a receiver that takes one message at a time, so
// that only xnic's credits hold the sender back.
type unposted struct {
	*endpointTransport
	blocking bool
}

func (u unposted) sendStream(window [][]byte, times int) (err error) {
	if u.blocking {
		err = each(window, times, u.send)
	} else {
		err = u.sendWindows(window, times)
	}
	if err != nil {
		return err
	}
	return u.awaitReady()
}

func (u unposted) receiveStream(window [][]byte, times int) error {
	if err := each(window, times, u.receive); err != nil {
		return err
	}
	return u.sayReady()
}

// String returns the report as a table.
func (r CapReport) String() string {
	t := table{format: "%8s %8s  %9s %8s  %9s %8s  %8s"}
	t.printf("Two hosts on a veth pair. The receiver calls Recv, and posts nothing ahead.\n\n")
	t.printf("%17s  %18s  %18s  %8s\n", "", "Send", "StartSend windows", "windows")
	t.row("size", "cap", "kmsg/s", "demoted", "kmsg/s", "demoted", "÷ Send")
	for _, row := range r.Rows {
		b := row.Blocking
		w := row.Windowed
		t.row(FormatSize(row.Size), FormatSize(row.Cap), b.MessageRate/1e3, percent(b.Demoted), w.MessageRate/1e3, percent(w.Demoted),
			factor(ratio(w.MessageRate, b.MessageRate)))
	}
	return t.String() + r.footer()
}
