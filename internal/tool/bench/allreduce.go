package bench

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// TaskCommand is the subcommand of xnic bench that calls Work with the task in its argument.
const TaskCommand = "task"

const (
	allreduceRanks = 16
	// lastCall is what rank 0 adds to its number to end a phase, so all ranks stop at the same call.
	lastCall = 1 << 62
)

// allreduceTrial spreads the ranks over so many hosts, and lets them all use both CPUs.
func allreduceTrial(name string, hosts int) trial {
	return trial{
		flag: "allreduce", name: fmt.Sprintf("allreduce of 8 B, %d ranks on %s", allreduceRanks, name),
		xnic:     contender{Program: "allreduce"},
		baseline: contender{Name: BlockingTCP, Program: "tcp allreduce"},
		layout:   lab.Config{Hosts: max(hosts, 2), Bridge: true},
		run:      func(h *Harness, c contender) (measured, error) { return h.runRanks(c, h.lab.Hosts[:hosts]) },
	}
}

// runRanks runs a contender as a job, whose rank 0 prints the result.
func (h *Harness) runRanks(c contender, hosts []*lab.Host) (r measured, err error) {
	t := h.newTask(c)
	t.Key = nil     // The launcher gives the job a key.
	t.Profiles = "" // All ranks would write the same file.
	for rank := range allreduceRanks {
		t.Remotes = append(t.Remotes, netip.AddrPortFrom(hosts[rank%len(hosts)].Addr, uint16(labPort+rank)))
	}
	encoded, err := json.Marshal(t)
	if err != nil {
		return r, err
	}
	p, err := h.run(placement{cpus: h.conditions.CPUs}, nil, h.self, "run", "--stdin=none", "--rsh", h.shell,
		"--hosts", hostList(hosts), "-n", strconv.Itoa(allreduceRanks), h.self, "bench", TaskCommand, string(encoded))
	if err != nil {
		return r, err
	}
	err = json.Unmarshal([]byte(p.stdout.String()), &r)
	h.conditions.Endpoint = cmp.Or(h.conditions.Endpoint, r.Endpoint)
	return r, err
}

// timeAllreduce takes the mean time of a call, since a median would hide the time slices that ranks
// wait for. allreduce replaces its number with the sum over all ranks.
func (w *worker) timeAllreduce(rank int, allreduce func(number []int64) error) error {
	number := make([]int64, 1)
	// The first phase makes the connections, and the second warms up.
	for _, phase := range []time.Duration{0, w.Duration / 5, w.Duration} {
		start := time.Now()
		var calls int64
		for number[0] = 0; number[0] < lastCall; calls++ {
			number[0] = calls + int64(rank)
			if rank == 0 && time.Since(start) >= phase {
				number[0] += lastCall
			}
			if err := allreduce(number); err != nil {
				return err
			}
			if number[0]%lastCall != allreduceRanks*calls+allreduceRanks*(allreduceRanks-1)/2 {
				return errCorrupt
			}
		}
		w.result.Value = []Quantity{{"mean time of a call, µs", 1e6 * time.Since(start).Seconds() / float64(calls)}}
	}
	return nil
}

func runAllreduce(w *worker) error {
	job, err := xnic.Join(w.ctx, w.endpointConfig(""))
	if err != nil {
		return err
	}
	err = w.timeAllreduce(job.Rank(), func(number []int64) error {
		return xnic.Allreduce(w.ctx, job.Group, number, number, xnic.Sum)
	})
	if err != nil {
		return err
	}
	w.result.Endpoint = job.Info().String()
	w.result.Traffic.Client = trafficIn(job.Stats())
	if job.Rank() == 0 {
		w.reply(w.result)
	}
	return job.Close()
}

// runTCPAllreduce is recursive doubling, as xnic's allreduce is at this size.
func runTCPAllreduce(w *worker) error {
	rank, err := strconv.Atoi(os.Getenv("PMI_RANK"))
	if err != nil {
		return fmt.Errorf("read PMI_RANK: %w", err)
	}
	var partners []net.Conn
	for distance := 1; distance < allreduceRanks; distance *= 2 {
		// The higher rank of a pair listens, on a port that no other pair has.
		higher := w.Remotes[rank|distance]
		addr := netip.AddrPortFrom(higher.Addr(), higher.Port()+uint16(distance*allreduceRanks))
		var conn net.Conn
		if rank&distance == 0 {
			conn, err = dialWhenListening(w.ctx, addr)
		} else {
			conn, err = acceptTCP(addr, func(netip.AddrPort) {})
		}
		if err != nil {
			return err
		}
		defer conn.Close()
		partners = append(partners, conn)
	}
	theirs := make([]byte, wordSize)
	err = w.timeAllreduce(rank, func(number []int64) error {
		for _, conn := range partners {
			if _, err := conn.Write(xnic.Bytes(number)); err != nil {
				return err
			}
			if _, err := io.ReadFull(conn, theirs); err != nil {
				return err
			}
			number[0] += int64(binary.NativeEndian.Uint64(theirs))
		}
		return nil
	})
	if err == nil && rank == 0 {
		w.reply(w.result)
	}
	return err
}

// dialWhenListening dials a process that may not have started yet.
func dialWhenListening(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr.String())
		if !errors.Is(err, syscall.ECONNREFUSED) {
			return conn, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
