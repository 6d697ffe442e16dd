package xnic

import (
	"log/slog"
	"net/netip"

	"github.com/xnic-net/xnic/internal/observe"
)

// serveStats lets package metrics and xnic stat find the endpoint, which works no worse if the latter fails.
func (e *Endpoint) serveStats(logger *slog.Logger) {
	e.observed = observe.Endpoint{Rank: e.host.Rank(), Report: e.report, Lock: &e.driver}
	observe.Add(&e.observed)
	var shared netip.AddrPort
	if e.member != nil {
		shared = e.member.Addr
	}
	err := e.host.ServeStats(shared, e.report)
	if err != nil && logger != nil {
		logger.Warn("xnic: xnic stat will not show this endpoint", "cause", err)
	}
}

func (e *Endpoint) closeStats() {
	observe.Remove(&e.observed)
	e.host.CloseStats()
}

func (e *Endpoint) report() any {
	r := &observe.Report[Info, Stats]{Info: e.Info(), Interfaces: e.Interfaces(), Stats: e.Stats(), Provider: e.provider}
	e.driver.Lock()
	defer e.driver.Unlock()
	e.stack.Link.AddRoundTrips(&r.RoundTrips)
	r.Waits, r.Pending = e.messages.Waits(e.driver.Now(), e.driver.Awaited())
	return r
}
