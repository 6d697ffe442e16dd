package bench

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic"
)

const (
	sparseInterval = 10 * time.Millisecond
	waitingClients = 900
	busyProcesses  = 2
	busyStreamSize = 64 << 10
)

// Sharing measures xnic where it has no core to itself, or little to do.
func Sharing(h *Harness) (fmt.Stringer, error) {
	both := h.conditions.CPUs
	sparse := socketTrial("sparse", "100 calls a second", load{})
	waiting := trial{flag: "waiting", name: fmt.Sprint(waitingClients, " clients that only wait"), xnic: contender{Workload: "waiting"}}
	busy := socketTrial("busy", "a stream beside two busy processes", load{})
	busy.clientCPUs = both
	busy.serverCPUs = both
	busy.run = runBesideComputation
	trials := []trial{sparse, waiting, busy}
	for _, cpus := range [][]int{both[:1], both} {
		for _, method := range []string{"Send", "StartSend"} {
			name := fmt.Sprintf("a burst of %s, GOMAXPROCS=%d", method, len(cpus))
			burst := socketTrial("burst", name, load{Procs: len(cpus), StartSend: method == "StartSend"})
			burst.clientCPUs = cpus
			trials = append(trials, burst)
		}
	}
	return h.runTrials(append(trials, allreduceTrial("as many hosts", allreduceRanks), allreduceTrial("one host", 1)))
}

// socketTrial runs the same workload over xnic and over blocking TCP.
func socketTrial(workload, name string, l load) trial {
	return trial{
		flag: workload, name: name,
		xnic:     contender{Workload: workload, Load: l},
		baseline: contender{Name: BlockingTCP, Program: "socket", Workload: workload, Load: l},
	}
}

// processTime returns the CPU time that all threads of this process have used.
func processTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t) // This clock always exists.
	return time.Duration(t.Nano())
}

// serverLoad calls step for the set duration, and returns how busy the server was meanwhile.
// A step must end well within the server's time-out for a command.
func (c *client) serverLoad(step func() error) (Quantity, error) {
	counters := command{Op: opCounters, Size: 1}
	before, err := c.call(counters)
	start := time.Now()
	for done := false; err == nil && !done; done = time.Since(start) >= c.duration {
		err = step()
	}
	if err != nil {
		return Quantity{}, err
	}
	after, err := c.call(counters)
	return Quantity{"server's CPU, % of a core", 100 * (after.CPU - before.CPU).Seconds() / time.Since(start).Seconds()}, err
}

// roundTrip sends a message, and overwrites it with the answer.
func roundTrip(t transport, message []byte) (time.Duration, error) {
	start := time.Now()
	if err := t.send(message); err != nil {
		return 0, err
	}
	err := t.receive(message)
	return time.Since(start), err
}

func measureSparse(w *worker) (any, error) {
	c := w.conn
	count := min(w.Duration, time.Second)/sparseInterval + 1
	var times []time.Duration
	cpu, err := c.serverLoad(func() error {
		if _, err := c.call(command{Op: opEcho, Size: callSize, Count: uint32(count)}); err != nil {
			return err
		}
		for i := range count {
			time.Sleep(sparseInterval)
			sent := [callSize]byte{byte(i)}
			echoed := sent
			took, err := roundTrip(c, echoed[:])
			if err != nil {
				return err
			}
			if echoed != sent {
				return errCorrupt
			}
			times = append(times, took)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return append(percentiles("round trip", times), cpu), nil
}

// measureWaiting opens the clients on kernel UDP, since a host has too few AF_XDP queues for them.
func measureWaiting(w *worker) (any, error) {
	c := w.conn
	keepSession := func() error {
		_, err := c.counters()
		return err
	}
	config := w.endpointConfig(netip.AddrPortFrom(w.Local.Addr(), 0).String())
	config.Key = w.Key
	config.Device = xnic.DeviceUDP
	ended := make(chan error, waitingClients)
	for range waitingClients {
		e, err := xnic.Open(config)
		if err != nil {
			return nil, err
		}
		defer e.Close()
		peer, err := e.Connect(w.ctx, w.Remotes[0].String())
		if err := errors.Join(err, keepSession()); err != nil {
			return nil, err
		}
		go func() {
			_, err := e.Recv(context.Background(), peer, dataTag, nil)
			ended <- err
		}()
	}
	wait := func() error {
		select {
		case err := <-ended:
			return fmt.Errorf("a client stopped waiting: %w", err)
		case <-time.After(min(w.Duration, time.Second)):
			return keepSession()
		}
	}
	// The first measurement lets the connections settle.
	if _, err := c.serverLoad(wait); err != nil {
		return nil, err
	}
	cpu, err := c.serverLoad(wait)
	return []Quantity{cpu}, err
}

// runBesideComputation runs a contender while other processes compute on both of its CPUs.
func runBesideComputation(h *Harness, c contender) (measured, error) {
	g := h.newGroup()
	defer g.close()
	for range busyProcesses {
		g.start(placement{cpus: h.conditions.CPUs}, nil, nil, "/bin/sh", "-c", "while :; do :; done")
	}
	r, err := runWorkers[[]Quantity](h, c)
	return r, errors.Join(err, g.err())
}

func measureBusy(w *worker) (any, error) {
	var f Figures
	err := w.conn.stream(busyStreamSize, &f)
	return []Quantity{{"64 KiB messages, MB/s", f.Bandwidth / 1e6}}, err
}
