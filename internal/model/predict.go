package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/proto/coll/plan"
)

// MaxRanks bounds the time and memory of a prediction.
const MaxRanks = 1 << 16

// A Question asks how long a collective would take.
type Question struct {
	Operation    plan.Operation `json:"-"`
	Hosts        int            `json:"hosts"`
	RanksPerHost int            `json:"ranks_per_host"`
	Size         int            `json:"bytes"`
}

// A Prediction is the answer.
type Prediction struct {
	Name string `json:"operation"`
	Question
	// Network is what the times are based on, if there are several hosts.
	Network *LogGP `json:"network,omitempty"`
	// Methods has the fastest first.
	Methods []Estimate `json:"methods"`
}

// An Estimate is the time of one method.
type Estimate struct {
	Method  string  `json:"method"`
	Seconds float64 `json:"seconds"`
}

// Blocks returns the shape of ranks that fill one host after another.
func Blocks(ranks, perHost int) *plan.Shape {
	hosts := make([]int, ranks)
	for rank := range hosts {
		hosts[rank] = rank / perHost
	}
	return plan.NewShape(hosts)
}

// CheckRate refuses a rate, in Gbit/s, that no link has.
func CheckRate(gigabits float64) error {
	if gigabits >= 0.001 && gigabits <= 100_000 {
		return nil
	}
	return fmt.Errorf("the rate is %g Gbit/s and must be from 0.001 to 100000", gigabits)
}

// Predict prices every method.
func (p *Profile) Predict(q Question) (*Prediction, error) {
	switch {
	case q.Hosts < 1 || q.RanksPerHost < 1 || q.Hosts > MaxRanks/q.RanksPerHost:
		return nil, fmt.Errorf("hosts times ranks per host must be from 1 to %d", MaxRanks)
	case q.Operation == plan.Allgatherv || q.Operation == plan.Alltoallv:
		return nil, fmt.Errorf("%v has a size for each rank; ask for %s with their mean", q.Operation,
			strings.TrimSuffix(q.Operation.String(), "v"))
	case q.Operation == plan.Barrier:
		q.Size = 0
	}
	shape := Blocks(q.Hosts*q.RanksPerHost, q.RanksPerHost)
	pricer := NewPricer(p, shape)
	answer := &Prediction{Name: q.Operation.String(), Question: q}
	if pricer == nil {
		return nil, errors.New("the profile is of shared memory alone; fit one between two hosts, or give the network's rate")
	}
	if q.Hosts > 1 {
		answer.Network = &p.Network.LogGP
	}
	for _, m := range shape.Methods(q.Operation) {
		answer.Methods = append(answer.Methods, Estimate{Method: m.String(), Seconds: pricer.Price(q.Operation, m, q.Size) / 1e9})
	}
	slices.SortStableFunc(answer.Methods, func(a, b Estimate) int { return cmp.Compare(a.Seconds, b.Seconds) })
	return answer, nil
}

// String returns the prediction as a table.
func (p *Prediction) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Predicted for %s of %d B. Hosts: %d. Ranks on each: %d.\n", p.Name, p.Size, p.Hosts, p.RanksPerHost)
	if n := p.Network; n != nil {
		fmt.Fprintf(&b, "Network: %.4g Gbit/s, L %.0f ns, o_send %.0f ns, o_recv %.0f ns, g %.0f ns.\n",
			8/n.GapPerByte, n.Latency, n.SendOverhead, n.ReceiveOverhead, n.Gap)
	}
	b.WriteString("\n")
	unit := "ms"
	perSecond := 1e3
	if p.Methods[0].Seconds < 1e-3 {
		unit = "µs"
		perSecond = 1e6
	}
	for _, m := range p.Methods {
		fmt.Fprintf(&b, "%-28s %12.3f %s\n", m.Method, times(m.Seconds, perSecond), unit)
	}
	return b.String()
}
