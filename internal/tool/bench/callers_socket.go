package bench

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"
)

const echoPort = labPort + 1

// runBesideSocket runs the calls while a third process, on the client's CPU, times an ordinary
// socket of the server's.
func runBesideSocket(h *Harness, c contender) (measured, error) {
	g := h.newGroup()
	defer g.close()
	t := h.newTask(contender{Name: c.Name + " echo", Program: "echo"})
	t.Remotes = []netip.AddrPort{netip.AddrPortFrom(h.server.host.Addr, echoPort)}
	echo := g.startWorker(h.client, t)
	r, err := runWorkers[[]Quantity](h, c)
	if err != nil {
		return r, err
	}
	var echoes []Quantity
	g.receive(echo, &echoes)
	r.Value = append(r.Value, echoes...)
	return r, g.wait()
}

// openEchoSocket waits for the process that times the socket, if the load has one. It echoes
// that process's bytes until the server exits.
func (w *worker) openEchoSocket() error {
	if !w.Load.EchoSocket {
		return nil
	}
	conn, err := acceptTCP(netip.AddrPortFrom(w.Local.Addr(), echoPort), func(netip.AddrPort) {})
	if err != nil {
		return err
	}
	s := server{transport: newSocketTransport(conn)}
	message := make([]byte, 1)
	// The first echo comes before any call, so that even the shortest run has one.
	if err := s.echo(message, 1); err != nil {
		return err
	}
	go func() { _ = s.echo(message, maxCount) }()
	return nil
}

// runEchoClient times round trips until the server exits. Its pauses are random, so that it
// cannot fall in step with a timer of the server's.
func runEchoClient(w *worker) error {
	conn, err := dialWhenListening(w.ctx, w.Remotes[0])
	if err != nil {
		return err
	}
	defer conn.Close()
	t := newSocketTransport(conn)
	var times []time.Duration
	for {
		took, err := roundTrip(t, []byte{1})
		if err != nil && times == nil {
			return fmt.Errorf("the server's socket never answered: %w", err)
		} else if err != nil {
			warmUp := len(times) / 6 // as for the calls
			w.reply(percentiles("TCP echo", times[warmUp:]))
			return nil
		}
		times = append(times, took)
		time.Sleep(time.Millisecond + rand.N(2*time.Millisecond))
	}
}
