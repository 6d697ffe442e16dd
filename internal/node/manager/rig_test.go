package manager

import (
	"crypto/rand"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/shm"
)

const waitTimeout = 20 * time.Second

var jobKey, otherKey = key{1}, key{2}

// A rig is two managers and their mock clients, which one goroutine steps in turn. So
// a delay can be counted in bytes, whatever the machine's load.
type rig struct {
	t         *testing.T
	near, far *host
	hub       *shm.Hub // the mocks'
	mocks     []*mock
	tasks     []func() // for each step
}

type host struct {
	*Manager
	rig      *rig
	card     *card
	socket   string
	lastPort uint16
}

func newRig(t *testing.T) *rig {
	hub, err := shm.NewHub()
	check(t, err)
	r := &rig{t: t, hub: hub}
	n := network{}
	r.near = r.addHost(n, "192.0.2.1")
	r.far = r.addHost(n, "192.0.2.2")
	t.Cleanup(func() {
		r.wantNothingLeft()
		check(t, r.near.close())
		check(t, r.far.close())
		hub.Close()
	})
	return r
}

func (r *rig) addHost(n network, ip string) *host {
	addr := netip.MustParseAddr(ip)
	n[addr] = &card{network: n, addr: netip.AddrPortFrom(addr, managerPort), rate: 2}
	h := &host{rig: r, card: n[addr], socket: "@xnic/test/" + rand.Text()}
	listener, err := shm.Listen(h.socket)
	check(r.t, err)
	h.Manager, err = New(Config{
		Listener: listener, Addr: addr, Logger: slog.New(slog.DiscardHandler),
		Open: func(netip.Addr) (Device, error) { return Device{Device: h.card}, nil },
	})
	check(r.t, err)
	return h
}

func (r *rig) step() {
	for _, task := range r.tasks {
		task()
	}
	r.near.step()
	r.far.step()
	r.hub.Poll(r.near.now)
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); r.step() {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s: near %+v, far %+v", what, r.near.Stats(), r.far.Stats())
		}
	}
}

func (r *rig) always(task func()) { r.tasks = append(r.tasks, task) }

// wantNothingLeft ends every client, and checks that the managers' accounts return to zero.
func (r *rig) wantNothingLeft() {
	r.tasks = nil
	r.near.card.rate = 64
	r.far.card.rate = 64
	for _, m := range r.mocks {
		m.die()
	}
	// A tenant that ends in mid-handshake sends no close, and its peer then waits out its
	// time-out. So after a moment the clocks skip ahead, by little more than that.
	skipAt := time.Now().Add(100 * time.Millisecond)
	skipped := time.Duration(0)
	r.until("nothing is held", func() bool {
		r.near.sweepAt = 0
		r.far.sweepAt = 0
		if skipped < minPeerTimeout+2*time.Second && time.Now().After(skipAt) {
			const skip = 10 * time.Millisecond
			r.near.epoch = r.near.epoch.Add(-skip)
			r.far.epoch = r.far.epoch.Add(-skip)
			skipped += skip
		}
		for _, h := range []*host{r.near, r.far} {
			for _, u := range h.users {
				if u.clients != 0 || u.trunks != 0 || u.relays != 0 || u.bytes != 0 {
					return false
				}
			}
		}
		return true
	})
	if r.near.inbound.Out+r.far.inbound.Out > 0 {
		r.t.Errorf("%d and %d inbound blocks are left", r.near.inbound.Out, r.far.inbound.Out)
	}
	r.near.tenants, r.far.tenants = r.near.tenants[:1], r.far.tenants[:1] // which spares the wait for their connections to close
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
