package bench

import (
	"context"
	"fmt"
	"strings"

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
}

// Cap measures blocking sends beside windows of non-blocking ones, under each cap, to a
// receiver that posts no receive ahead.
func Cap(ctx context.Context, cfg Config, caps Sizes, worker []string) (CapReport, error) {
	s, err := newStudy(cfg, worker, lab.Config{})
	if err != nil {
		return CapReport{}, err
	}
	defer s.Close()
	var variants []variant
	for _, limit := range caps {
		variants = append(variants, s.pair("cap "+formatSize(limit), job{Trial: capTrial, MaxUnexpected: limit}))
	}
	results, err := s.run(ctx, variants...)
	if err != nil {
		return CapReport{}, err
	}
	report := CapReport{Conditions: s.conditions}
	for i, size := range cfg.Sizes {
		for v, rounds := range results {
			blocking := medianRate(rounds, func(r result) SendRate { return r.Cap[i].Blocking })
			windowed := medianRate(rounds, func(r result) SendRate { return r.Cap[i].Windowed })
			report.Rows = append(report.Rows, CapRow{size, caps[v], blocking, windowed})
		}
	}
	return report, nil
}

func medianRate(rounds []result, of func(result) SendRate) SendRate {
	return SendRate{
		MessageRate: middle(column(rounds, func(r result) float64 { return of(r).MessageRate })),
		Demoted:     middle(column(rounds, func(r result) float64 { return of(r).Demoted })),
	}
}

func (w *worker) measureCap(c *client, t *endpointTransport) (rows []CapRow, err error) {
	for _, size := range w.Sizes {
		var rates [2]SendRate
		for _, i := range rotation(w.Round, len(rates)) {
			c.transport = unposted{endpointTransport: t, blocking: i == 0}
			if rates[i], err = sendRate(c, t.endpoint, size); err != nil {
				return nil, err
			}
		}
		rows = append(rows, CapRow{size, w.MaxUnexpected, rates[0], rates[1]})
	}
	return rows, nil
}

func sendRate(c *client, e *xnic.Endpoint, size int) (SendRate, error) {
	var f Figures
	before := e.Stats().Messages
	err := c.stream(size, &f)
	after := e.Stats().Messages
	sent := after.ShortSent + after.EagerSent + after.RendezvousSent - before.ShortSent - before.EagerSent - before.RendezvousSent
	return SendRate{f.MessageRate, ratio(float64(after.Demoted-before.Demoted), float64(sent))}, err
}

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
	const format = "%8s %8s  %9s %8s  %9s %8s  %8s\n"
	var b strings.Builder
	b.WriteString("Two hosts on a veth pair. The receiver calls Recv, and posts nothing ahead.\n\n")
	fmt.Fprintf(&b, "%17s  %18s  %18s  %8s\n", "", "Send", "StartSend windows", "windows")
	fmt.Fprintf(&b, format, "size", "cap", "kmsg/s", "demoted", "kmsg/s", "demoted", "÷ Send")
	for _, row := range r.Rows {
		fmt.Fprintf(&b, format, formatSize(row.Size), formatSize(row.Cap),
			number(row.Blocking.MessageRate/1e3, ""), percent(row.Blocking.Demoted),
			number(row.Windowed.MessageRate/1e3, ""), percent(row.Windowed.Demoted),
			number(ratio(row.Windowed.MessageRate, row.Blocking.MessageRate), "×"))
	}
	return b.String() + r.footer()
}
