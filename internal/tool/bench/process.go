package bench

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/affinity"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// labPort is free in any lab. With raw frames, each end must know the other's beforehand.
const labPort = 7400

// A seat is where a worker runs.
type seat struct {
	cpus  []int
	addr  netip.AddrPort
	mac   net.HardwareAddr
	iface string
	enter func(func() error) error
	// isolated gives each process a network namespace of its own.
	isolated bool
}

func labSeat(h *lab.Host, cpus ...int) seat {
	return seat{cpus: cpus, addr: netip.AddrPortFrom(h.Addr, labPort), mac: h.MAC, iface: h.Interface, enter: h.Do}
}

func loopbackSeat(cpu int) seat {
	return seat{cpus: []int{cpu}, addr: netip.MustParseAddrPort("127.0.0.1:0"), iface: "lo", enter: func(f func() error) error { return f() }}
}

// twoCPUs returns the first two that this process may use, or its only one twice.
func twoCPUs() ([]int, error) {
	cpus, err := affinity.Allowed()
	if err != nil {
		return nil, err
	}
	return []int{cpus[0], cpus[min(1, len(cpus)-1)]}, nil
}

// start starts cmd in the seat.
func (s seat) start(cmd *exec.Cmd) error {
	// In a group of its own, a process is spared Ctrl-C, and ends when we say or die.
	cmd.SysProcAttr = &unix.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
	if s.isolated {
		isolate(cmd.SysProcAttr)
	}
	// It inherits its CPUs, so that its runtime sees no other from the start.
	return s.enter(func() error { return affinity.Do(s.cpus, cmd.Start) })
}

// runWorkers runs the servers and a client, and returns the client's result once all are gone.
func runWorkers(ctx context.Context, command []string, j job, client seat, servers ...seat) (result, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var serving sync.WaitGroup
	listening := make(chan netip.AddrPort, len(servers))
	for _, server := range servers {
		j := j
		j.Serve, j.Addr, j.PeerMAC = true, server.addr, client.mac
		serving.Go(func() {
			if err := server.work(ctx, command, j, func(r result) { listening <- r.Listening }); err != nil {
				stop(fmt.Errorf("server: %w", err))
			}
		})
	}
	for len(j.Peers) < len(servers) && ctx.Err() == nil {
		select {
		case addr := <-listening:
			j.Peers = append(j.Peers, addr)
		case <-ctx.Done():
		}
	}

	var measured result
	j.Addr, j.PeerMAC = client.addr, servers[0].mac
	if err := client.work(ctx, command, j, func(r result) { measured = r }); err != nil {
		stop(fmt.Errorf("client: %w", err))
	}
	serving.Wait()
	return measured, context.Cause(ctx)
}

// work runs a worker to its end, and passes on its one result as soon as that comes.
func (s seat) work(ctx context.Context, command []string, j job, deliver func(result)) error {
	input, err := json.Marshal(j)
	if err != nil {
		return err
	}
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &complaint
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := s.start(cmd); err != nil {
		return err
	}
	var r result
	unreadable := json.NewDecoder(output).Decode(&r)
	if unreadable == nil {
		deliver(r)
	}
	if err := cmd.Wait(); err != nil {
		return errors.New(cmp.Or(strings.TrimSpace(complaint.String()), err.Error()))
	}
	return unreadable
}
