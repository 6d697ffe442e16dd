// Package bench measures xnic through its public API, beside raw AF_XDP, kernel TCP, UCX and MPICH.
//
// Each subcommand of xnic bench is a [Study], and all studies run on one [Harness]. A study
// opens a lab, lists its contenders and passes them to alternate, which runs each of them once
// in every round. It then reduces the rounds to medians with summarize, and returns a report
// that prints itself through a table.
//
// Most contenders are a client and a server in two new worker processes. The contender names an
// entry of programs, which opens the transport, and an entry of workloads, which measures over it.
// A new workload or baseline is therefore one function, one entry there and one row in a study.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/affinity"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// Config says what to measure.
type Config struct {
	Sizes    Sizes
	Rounds   int
	Duration time.Duration // of one measurement in one round

	// These go to xnic.Config, whose other fields keep their defaults.
	Device     xnic.Device
	Protection xnic.Protection
	Attach     xnic.Attach

	Profiles string    // a folder for CPU profiles, if not empty
	Progress io.Writer `json:"-"`

	// The remaining fields belong to the studies that their comments name.
	Addr                     string        // Listen, Connect: the server's address
	TCP                      bool          // Default: in a job, measure kernel TCP too
	Contenders               []string      // Compare, Paths, Matches
	Compiler                 string        // Compare, MPI: the mpicc of an MPICH with libfabric and UCX
	HPCCRounds               int           // MPI
	ApplicationRounds        int           // MPI
	Operations, Algorithms   []string      // Collectives
	Workloads                []string      // Callers, Cores, Paths, Sharing, Matches
	Caps                     Sizes         // Cap
	Endpoints                []int         // Cores
	Senders                  int           // Incast
	RateMbit, QueueKiB       uint32        // Incast
	LossPercent              float64       // Loss
	Ranks                    []int         // Node
	Peers, Receives, HeapMiB int           // Scale
	Hosts, RingRanks         int           // Launch
	Login                    time.Duration // Launch
}

func (c Config) endpointConfig(addr string) xnic.Config {
	return xnic.Config{Addr: addr, Device: c.Device, Protection: c.Protection, Attach: c.Attach}
}

// A Study measures something and returns its report. In a job, only rank 0 gets a report.
type Study func(*Harness) (fmt.Stringer, error)

// A Harness owns the hosts and files of one study, and records the conditions of its runs.
type Harness struct {
	Config
	ctx     context.Context
	self    string // the path of the xnic command
	key     []byte
	allowed []int // the CPUs that this process may use

	lab            *lab.Lab
	shell          string    // the lab's replacement for ssh
	client, server placement // on loopback until a lab is opened
	tempDir        *tempDir
	ucxCounts      map[ucxCase]int // iterations that lasted long enough in this lab

	round      int
	conditions Conditions
	attach     xnic.Attach          // the first XDP attach mode that a client reported
	absent     map[Contender]string // why a contender could not run
}

// Run runs a study, and leaves no host, process or file behind.
func Run(ctx context.Context, cfg Config, study Study) (fmt.Stringer, error) {
	self, selfErr := os.Executable()
	allowed, cpuErr := affinity.Allowed()
	if err := errors.Join(selfErr, cpuErr); err != nil {
		return nil, err
	}
	cpus := []int{allowed[0], allowed[min(1, len(allowed)-1)]}
	loopback := netip.MustParseAddrPort("127.0.0.1:0")
	h := &Harness{
		Config: cfg, ctx: ctx, self: self, key: xnic.NewKey(), allowed: allowed,
		client:     placement{cpus: cpus[:1], addr: loopback},
		server:     placement{cpus: cpus[1:], addr: loopback},
		ucxCounts:  map[ucxCase]int{},
		conditions: Conditions{CPUs: cpus, Rounds: cfg.Rounds},
		absent:     map[Contender]string{},
	}
	defer h.close()
	return study(h)
}

func (h *Harness) close() {
	if h.lab != nil {
		h.lab.Close()
	}
	if h.tempDir != nil {
		h.tempDir.remove()
	}
}

func (h *Harness) oneCPU() bool { return len(h.allowed) == 1 }

// openLab builds hosts in place of any earlier ones, and moves the client and the server to the first two.
func (h *Harness) openLab(layout lab.Config) (err error) {
	if h.lab != nil {
		h.lab.Close()
	}
	h.lab, err = lab.New(layout)
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("this benchmark builds hosts out of network namespaces, so run it with sudo: %w", err)
	} else if err != nil {
		return err
	}
	h.client = onHost(h.lab.Hosts[0], h.client.cpus...)
	h.server = onHost(h.lab.Hosts[1], h.server.cpus...)
	clear(h.ucxCounts)
	h.shell, err = h.lab.ShellProgram(h.lab.SlowShell(h.self, h.Login))
	return err
}

// tryLab opens a lab of two hosts. Without privileges, it leaves both ends on loopback.
func (h *Harness) tryLab() (Setting, error) {
	err := h.openLab(lab.Config{})
	if errors.Is(err, os.ErrPermission) {
		return OnLoopback, nil
	}
	return InLab, err
}

// asJob joins the job that this process is a rank of, and runs the rank's part in it.
func (h *Harness) asJob(part func(*xnic.Job) (fmt.Stringer, error)) (fmt.Stringer, error) {
	job, err := xnic.Join(h.ctx, h.endpointConfig(""))
	if err != nil {
		return nil, err
	}
	report, err := part(job)
	if err != nil {
		return nil, err // Close would wait for the other ranks, which the launcher will end.
	}
	return report, job.Close()
}
