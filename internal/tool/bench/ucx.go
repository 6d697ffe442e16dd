package bench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

const (
	ucxProgram = "ucx_perftest"
	// ucxTimeout is what a run may take beyond its measurement.
	ucxTimeout = time.Minute
	// A pilot run has so many iterations, or fewer where they would exceed windowBytes.
	ucxPilot     = 200
	ucxMaxGrowth = 10_000
	// ucx_perftest may warm up for only a tenth of its count, and a new TCP connection
	// needs some long messages to open its window.
	ucxLeastCount = 100
)

// A ucxCase is one test of ucx_perftest at one size.
type ucxCase struct {
	test     string
	messages int // in an iteration
	size     int
}

// sweepUCX runs ucx_perftest in the lab or, for UCXPosix, in a network namespace of its own.
// Its server listens on every address and obeys any client, so it never runs in the machine's.
func (h *Harness) sweepUCX(c contender) ([]Figures, error) {
	if _, err := exec.LookPath(ucxProgram); err != nil {
		return nil, absence(ucxProgram + " is not installed; Debian has it in ucx-utils")
	}
	if h.oneCPU() {
		return nil, needsOwnCPU
	}
	if c.Name == UCXTCP {
		return h.measureUCX("UCX_TLS=tcp", "UCX_NET_DEVICES="+lab.Interface)
	}
	g := h.newGroup()
	defer g.close()
	var r result[[]Figures]
	g.receive(g.startWorker(placement{cpus: h.conditions.CPUs, isolated: true}, h.newTask(c)), &r)
	err := g.wait()
	if refusal, ok := errors.AsType[*fs.PathError](err); ok { // The worker did not start.
		r.Absence = noNamespace(refusal.Err)
	}
	if r.Absence != "" {
		return nil, r.Absence
	}
	return r.Value, err
}

func noNamespace(err error) absence {
	return absence(fmt.Sprintf("its server needs a network namespace to listen in, and this host refused one (%v); try sudo", err))
}

// runIsolatedUCX is the worker that starts both ends of UCXPosix.
func runIsolatedUCX(w *worker) error {
	// AppArmor may grant a namespace and no rights in it.
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		return w.out.Encode(result[any]{Absence: noNamespace(err)})
	}
	_, err := Run(w.ctx, w.Config, func(h *Harness) (_ fmt.Stringer, err error) {
		w.result.Value, err = h.measureUCX("UCX_TLS=posix,self")
		return nil, err
	})
	if err == nil {
		w.reply(w.result)
	}
	return err
}

func (h *Harness) measureUCX(env ...string) (figures []Figures, err error) {
	for _, size := range h.Sizes {
		latency, err := h.timeUCX(env, ucxCase{test: "tag_lat", messages: 2, size: size})
		if err != nil {
			return nil, err
		}
		stream, err := h.timeUCX(env, ucxCase{test: "tag_bw", messages: 1, size: size})
		if err != nil {
			return nil, err
		}
		figures = append(figures, Figures{P50: latency.median, MessageRate: stream.rate, Bandwidth: stream.rate * float64(size)})
	}
	return figures, nil
}

// timeUCX lengthens a test until it lasts about the set duration, since ucx_perftest takes only
// a count. The first run in a lab is a cold pilot, and is never the result.
func (h *Harness) timeUCX(env []string, c ucxCase) (ucxOutcome, error) {
	count, known := h.ucxCounts[c]
	if !known {
		count = min(max(windowBytes/c.size, 2), ucxPilot)
	}
	for pilot := !known; ; pilot = false {
		outcome, err := h.runUCX(env, c, count)
		if err != nil {
			return outcome, fmt.Errorf("%s at %s: %w", c.test, FormatSize(c.size), err)
		}
		due := outcome.rate * h.Duration.Seconds() / float64(c.messages)
		if !pilot && float64(count) >= due/2 {
			h.ucxCounts[c] = max(count, int(due))
			return outcome, nil
		}
		count = max(count, ucxLeastCount, int(min(1.2*due, float64(count)*ucxMaxGrowth)))
	}
}

func (h *Harness) runUCX(env []string, c ucxCase, count int) (ucxOutcome, error) {
	g := h.newGroup()
	defer g.close()
	defer time.AfterFunc(ucxTimeout+4*h.Duration, func() { g.fail(context.DeadlineExceeded) }).Stop()
	port := strconv.Itoa(labPort)
	g.start(h.server, nil, env, ucxProgram, "-p", port, "-c", strconv.Itoa(h.server.cpus[0]))
	if err := h.server.do(func() error { return awaitListening(g.ctx) }); err != nil {
		g.fail(err)
	}
	client := g.start(h.client, nil, env, ucxProgram, h.server.addr.Addr().String(), "-f", "-v", "-t", c.test,
		"-s", strconv.Itoa(c.size), "-n", strconv.Itoa(count), "-w", strconv.Itoa(count/5+1),
		"-p", port, "-c", strconv.Itoa(h.client.cpus[0]))
	if err := g.wait(); err != nil {
		return ucxOutcome{}, err
	}
	return parseUCX(client.stdout.String() + client.stderr.String())
}

// awaitListening looks at the sockets of the namespace that it is called in. The server
// would take a test connection for its client.
func awaitListening(ctx context.Context) error {
	listens := func(s *netlink.Socket) bool { return s.ID.SourcePort == labPort && s.State == netlink.TCP_LISTEN }
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if sockets, err := netlink.SocketDiagTCP(unix.AF_INET); err != nil || slices.ContainsFunc(sockets, listens) {
			return err
		}
	}
	return ctx.Err()
}

// A ucxOutcome is what one run of ucx_perftest found.
type ucxOutcome struct {
	median float64 // in microseconds; of half a round trip in a latency test
	rate   float64 // messages a second, in both directions together
}

// parseUCX reads the output of ucx_perftest -f -v: a line of names and one of figures,
// among whatever the library has logged.
func parseUCX(output string) (ucxOutcome, error) {
	var names []string
	for line := range strings.Lines(output) {
		fields := strings.Split(strings.TrimSpace(line), ",")
		if fields[0] == "iterations" {
			names = fields
		} else if outcome, ok := parseUCXRow(names, fields); ok {
			return outcome, nil
		}
	}
	return ucxOutcome{}, fmt.Errorf("%s printed no figures, but %q", ucxProgram, output)
}

func parseUCXRow(names, fields []string) (outcome ucxOutcome, ok bool) {
	if len(fields) != len(names) {
		return outcome, false
	}
	row := map[string]float64{}
	for i, field := range fields {
		figure, err := strconv.ParseFloat(strings.TrimSpace(field), 64)
		if err != nil {
			return outcome, false
		}
		row[names[i]] = figure
	}
	outcome = ucxOutcome{median: row["50.0_percentile_lat"], rate: row["overall_mr"]}
	// The rate is rounded to a whole number, so a low one has more digits as a time.
	if micros := row["overall_lat"]; outcome.rate < 1000*micros {
		outcome.rate = 1e6 / micros
	}
	usable := func(figure float64) bool { return figure > 0 && figure <= math.MaxFloat32 }
	return outcome, usable(outcome.median) && usable(outcome.rate)
}
