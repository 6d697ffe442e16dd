package bench

import (
	"errors"
	"fmt"
	"slices"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// maxLoanSize is within Info.ShortLimit at the lab's MTU.
const maxLoanSize = 1 << 10

// A FeaturesReport sets each call for remote memory and loans beside plain messages.
type FeaturesReport struct {
	Conditions
	Rows []FeatureRow `json:"rows"`
}

// A FeatureRow holds the medians over the rounds, for one feature and size.
type FeatureRow struct {
	Size    int       `json:"size"`
	Feature Contender `json:"feature"`
	// For loans, the latency is half a round trip. For a remote access it is that of the whole
	// call, and the reference is a message of that size and then a short one in reply.
	Call      Figures `json:"call"`
	Reference Figures `json:"reference"`
}

// Features measures remote accesses and loans in turn with Send and Recv.
func Features(h *Harness) (fmt.Stringer, error) {
	if err := h.openLab(lab.Config{}); err != nil {
		return nil, err
	}
	sizes := slices.Compact(slices.Sorted(slices.Values(append(Sizes{wordSize}, h.Sizes...))))
	short := slices.DeleteFunc(slices.Clone(sizes), func(size int) bool { return size > maxLoanSize })
	contenders := []contender{
		{Name: Messages, config: Config{Sizes: sizes}},
		{Name: Loans, Workload: "loans", config: Config{Sizes: short}},
		{Name: Put, Workload: "access", config: Config{Sizes: sizes}},
		{Name: Get, Workload: "access", config: Config{Sizes: sizes}},
		{Name: FetchAdd, Workload: "access", config: Config{Sizes: Sizes{wordSize}}},
		{Name: CompareAndSwap, Workload: "access", config: Config{Sizes: Sizes{wordSize}}},
	}
	rounds, err := alternateWorkers[[]Figures](h, contenders...)
	if err != nil {
		return nil, err
	}
	messages := summarize(rounds[0])
	reply := messages[slices.Index(sizes, wordSize)]
	r := FeaturesReport{Conditions: h.conditions}
	for i, c := range contenders[1:] {
		for j, call := range summarize(rounds[1+i]) {
			size := c.config.Sizes[j]
			plain := messages[slices.Index(sizes, size)]
			reference := Figures{P50: plain.P50, MessageRate: plain.MessageRate, Bandwidth: plain.Bandwidth}
			if c.Name != Loans {
				reference.P50 += reply.P50
			}
			r.Rows = append(r.Rows, FeatureRow{Size: size, Feature: c.Name, Call: call, Reference: reference})
		}
	}
	return r, nil
}

func measureLoans(w *worker) (any, error) {
	t := w.sessions[0]
	w.conn.transport = loanTransport{t}
	figures, err := w.conn.sweep(w.Sizes)
	if s := t.endpoint.Stats().Messages; err == nil && (s.SentInPlace == 0 || s.ReceivedInPlace == 0) {
		err = errors.New("the loans were copied")
	}
	return figures, err
}

// A loanTransport writes each message into a loan, and reads each from one. Its peer uses Send and Recv.
type loanTransport struct{ *endpointTransport }

func (t loanTransport) startSend(_ int, message []byte) xnic.Request {
	loan, buffer := t.endpoint.Borrow()
	copy(buffer, message)
	return t.endpoint.StartSendLoan(xnic.Envelope{Peer: t.peer, Tag: dataTag}, loan, len(message))
}

func (t loanTransport) send(message []byte) error {
	_, err := t.startSend(0, message).Wait(t.ctx)
	return err
}

func (t loanTransport) receive(message []byte) error {
	status, err := t.endpoint.StartRecvLoan(xnic.Match{Peer: t.peer, Tag: dataTag}).Wait(t.ctx)
	copy(message, t.endpoint.LoanBytes(status.Loan))
	t.endpoint.Return(status.Loan)
	return err
}

func (t loanTransport) sendStream(window [][]byte, times int) error {
	if err := t.awaitReady(); err != nil {
		return err
	}
	if err := t.runWindows(window, times, t.startSend); err != nil {
		return err
	}
	return t.awaitReady()
}

// String returns the report as a table.
func (r FeaturesReport) String() string {
	t := table{format: "%-14s %8s  %7s %10s  %8s %7s %10s"}
	t.printf("Two hosts on a veth pair. A remote access is set beside a message of its size and a short\n")
	t.printf("reply. The time of loans is half a round trip, with loans at the client only.\n\n")
	t.printf("%43s  %27s\n", "blocking call", "stream")
	t.row("", "size", "µs", "÷ messages", "kcalls/s", "MB/s", "÷ messages")
	for _, row := range r.Rows {
		ratios := ratiosOf(row.Call, row.Reference)
		t.row(row.Feature, FormatSize(row.Size), row.Call.P50, factor(ratios.P50),
			thousandsOf(row.Call), megabytesOf(row.Call), factor(ratios.Throughput))
	}
	return t.String() + r.footer()
}
