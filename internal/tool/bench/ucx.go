package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	ucxProgram = "ucx_perftest"
	// ucxPatience is what a run may take beyond its measurement.
	ucxPatience = time.Minute
	// A pilot run has so many passes, or fewer where they would exceed windowBytes.
	ucxPilot     = 200
	ucxMaxGrowth = 10_000
	// ucx_perftest may warm up for only a tenth of its count, and a new TCP connection
	// needs some long messages to open its window.
	ucxLeastCount = 100
)

// A ucxTest is one of ucx_perftest's, with the messages that each of its passes takes.
type ucxTest struct {
	name     string
	messages int
}

var ucxLatency, ucxStream = ucxTest{"tag_lat", 2}, ucxTest{"tag_bw", 1}

// A ucxPair is ucx_perftest in two seats, which must be in namespaces of ours: its
// server listens on every address, and takes orders from anyone.
type ucxPair struct {
	job
	client, server seat
	counts         map[ucxCase]int // that have lasted long enough, so that later sweeps need no pilot
}

type ucxCase struct {
	ucxTest
	size int
}

func newUCXPair(j job, client, server seat) ucxPair {
	return ucxPair{j, client, server, map[ucxCase]int{}}
}

// whyNot is empty if the pair can run.
func (p ucxPair) whyNot() string {
	if _, err := exec.LookPath(ucxProgram); err != nil {
		return ucxProgram + " is not installed; Debian has it in ucx-utils"
	} else if slices.Equal(p.client.cpus, p.server.cpus) {
		return needsOwnCPU
	}
	return ""
}

const needsOwnCPU = "it never yields a CPU, so each end needs its own"

var versionNumber = regexp.MustCompile(`\d+(\.\d+)+`)

// versionBeside asks the tool in a program's folder for the version of both.
func versionBeside(ctx context.Context, program, tool string, args ...string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", err
	}
	said, _, err := capture(ctx, nil, append([]string{filepath.Join(filepath.Dir(path), tool)}, args...))
	if err != nil {
		return "", fmt.Errorf("ask %s for its version: %w", tool, err)
	}
	return versionNumber.FindString(said.String()), nil
}

// runUCX is runWorkers for UCXPosix on this host, or UCXTCP in a lab. Where UCX cannot
// run, the figures are zero and the result says why.
func runUCX(ctx context.Context, worker []string, j job, client seat, servers ...seat) (r result, err error) {
	pair := newUCXPair(j, client, servers[0])
	r.Figures = make([]Figures, len(j.Sizes))
	switch r.WhyNoUCX = pair.whyNot(); {
	case r.WhyNoUCX != "":
	case j.Contender == UCXPosix:
		err = pair.sweepInIsolation(ctx, worker, &r)
	default:
		r.Figures, err = pair.sweep(ctx)
	}
	return r, err
}

func (p ucxPair) sweep(ctx context.Context) ([]Figures, error) {
	var figures []Figures
	for _, size := range p.Sizes {
		latency, err := p.measure(ctx, ucxLatency, size)
		if err != nil {
			return nil, err
		}
		stream, err := p.measure(ctx, ucxStream, size)
		if err != nil {
			return nil, err
		}
		figures = append(figures, Figures{P50: latency.median, MessageRate: stream.rate, Bandwidth: stream.rate * float64(size)})
	}
	return figures, nil
}

// measure lengthens a test until it lasts about the set duration, since ucx_perftest
// takes only a count. The first run is a cold pilot, and is never the result.
func (p ucxPair) measure(ctx context.Context, test ucxTest, size int) (ucxOutcome, error) {
	count, known := p.counts[ucxCase{test, size}]
	if !known {
		count = min(max(windowBytes/size, 2), ucxPilot)
	}
	for pilot := !known; ; pilot = false {
		outcome, err := p.run(ctx, test, size, count)
		if err != nil {
			return outcome, fmt.Errorf("%s at %s: %w", test.name, formatSize(size), err)
		}
		due := outcome.rate * p.Duration.Seconds() / float64(test.messages)
		if !pilot && float64(count) >= due/2 {
			p.counts[ucxCase{test, size}] = max(count, int(due))
			return outcome, nil
		}
		count = max(count, ucxLeastCount, int(min(1.2*due, float64(count)*ucxMaxGrowth)))
	}
}

func (p ucxPair) run(ctx context.Context, test ucxTest, size, count int) (ucxOutcome, error) {
	ctx, stop := context.WithTimeout(ctx, ucxPatience+4*p.Duration)
	defer stop()
	var serverSaid, clientSaid strings.Builder
	server := p.command(ctx, p.server, &serverSaid)
	client := p.command(ctx, p.client, &clientSaid, p.server.addr.Addr().String(), "-f", "-v", "-t", test.name,
		"-s", strconv.Itoa(size), "-n", strconv.Itoa(count), "-w", strconv.Itoa(count/5+1))
	if err := p.server.start(server); err != nil {
		return ucxOutcome{}, err
	}
	served := make(chan error, 1)
	go func() {
		err := server.Wait()
		if served <- err; err != nil {
			stop()
		}
	}()
	err := p.server.enter(func() error { return awaitListening(ctx) })
	if err == nil {
		err = p.client.start(client)
	}
	if err == nil {
		err = client.Wait()
	}
	if err != nil {
		stop()
	}
	if err = errors.Join(err, <-served); err != nil {
		return ucxOutcome{}, fmt.Errorf("%w\n%s%s", err, &clientSaid, &serverSaid)
	}
	return parseUCX(clientSaid.String())
}

func (p ucxPair) command(ctx context.Context, s seat, output *strings.Builder, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, ucxProgram, append(args, "-p", strconv.Itoa(labPort), "-c", strconv.Itoa(s.cpus[0]))...)
	cmd.Stdout, cmd.Stderr = output, output
	if cmd.Env = append(os.Environ(), "UCX_TLS=posix,self"); p.Contender == UCXTCP {
		cmd.Env = append(os.Environ(), "UCX_TLS=tcp", "UCX_NET_DEVICES="+s.iface)
	}
	return cmd
}

// awaitListening looks at the sockets of the namespace that it is called in. A trial
// connection would be taken for the client.
func awaitListening(ctx context.Context) error {
	listens := func(s *netlink.Socket) bool { return s.ID.SourcePort == labPort && s.State == netlink.TCP_LISTEN }
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if sockets, err := netlink.SocketDiagTCP(unix.AF_INET); err != nil || slices.ContainsFunc(sockets, listens) {
			return err
		}
	}
	return ctx.Err()
}
