// Package hwreport checks, tests and measures xnic between two machines, and writes down all
// that somebody who has not seen them needs to know.
//
// Each section is the output of a command that a user could run too. None of those prints a key,
// and of the environment only the variables in tunables are written down.
package hwreport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

const (
	// sectionTimeout keeps a section that hangs from costing the rest of the report.
	sectionTimeout = 20 * time.Minute
	// grace is the time in which a launcher that was told to end can end its job.
	grace = 10 * time.Second
	// degraded is the exit status of a doctor whose messages arrive, though not on the fast path.
	degraded = 2
)

// tunables are the variables that apply on both hosts. The other XNIC_ variables are dropped, since
// they name keys, or files and interfaces of one host.
var tunables = []string{"XNIC_ATTACH", "XNIC_COPY", "XNIC_DEVICE", "XNIC_DSCP", "XNIC_EAGER_LIMIT", "XNIC_NTUPLE", "XNIC_SPIN"}

// Config describes a run.
type Config struct {
	// Addr and Peer pick the NIC of this host and of the other.
	Addr, Peer netip.Addr
	Port       uint16 // for the tests
	// RemoteShell runs a command on the other host, as root, when Login and the command are added.
	RemoteShell []string
	Login       string
	// Tests is the program that go test -c makes of package hwtest. If it is empty they are left out.
	Tests string
	// TestPattern selects among them, as -test.run does.
	TestPattern string
	// BenchFlags are added to xnic bench.
	BenchFlags []string
	Progress   io.Writer
}

// A session is a run in progress.
type session struct {
	Config
	self     string
	dir      string   // on the peer
	settings []string // the tunables that are set, as NAME=VALUE
}

type section struct {
	title string
	argv  []string
	// alsoPasses is an exit status besides 0 that is no failure.
	alsoPasses int
}

// Write writes the report in Markdown, a section at a time, so that a crash of the host leaves
// what came before it. It returns the titles of the sections that failed.
func Write(ctx context.Context, w io.Writer, config Config) (failed []string, err error) {
	s := &session{Config: config}
	for _, name := range tunables {
		if value := os.Getenv(name); value != "" {
			s.settings = append(s.settings, name+"="+value)
		}
	}
	defer func() { err = errors.Join(err, s.removeFromPeer(context.WithoutCancel(ctx))) }()
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(w, "# xnic between %v and %v\n\nStarted at %s, with the variables %v.\n", s.Addr, s.Peer,
		time.Now().UTC().Format(time.RFC3339), s.settings)
	if err != nil {
		return nil, err
	}
	for _, section := range s.sections() {
		passed, err := s.writeSection(ctx, w, section)
		if err != nil {
			return failed, err
		}
		if !passed {
			failed = append(failed, section.title)
		}
	}
	summary := "No section failed."
	if len(failed) > 0 {
		summary = "Failed: " + strings.Join(failed, "; ") + "."
	}
	if s.Tests == "" {
		summary += " The hardware tests were not run."
	}
	_, err = fmt.Fprintf(w, "\n## Summary\n\n%s\n", summary)
	return failed, err
}

func (s *session) prepare(ctx context.Context) (err error) {
	if _, err := route.InterfaceOf(s.Addr); err != nil {
		return err
	}
	s.self, err = os.Executable()
	if err != nil {
		return err
	}
	return s.copyToPeer(ctx)
}

// sections come in the order of their risk to the hosts, so that the facts are written first.
func (s *session) sections() []section {
	peerXnic := s.dir + "/xnic"
	bench := append([]string{"bench", "--tcp"}, s.BenchFlags...)
	all := []section{
		{title: "Build", argv: []string{s.self, "version"}},
		{"This host", []string{s.self, "doctor", only(s.Addr)}, degraded},
		{"The peer", s.onPeer(peerXnic, "doctor", only(s.Peer)), degraded},
		{"This host's card and settings", []string{s.self, "doctor", "--json", only(s.Addr)}, degraded},
		{"The peer's card and settings", s.onPeer(peerXnic, "doctor", "--json", only(s.Peer)), degraded},
		{title: "Benchmark on kernel UDP", argv: s.job(append(slices.Clone(bench), "--device", "udp")...)},
		{"Path between the hosts", s.job("doctor"), degraded},
		{title: "Benchmark", argv: s.job(bench...)},
	}
	if s.Tests == "" {
		return all
	}
	return append(all, section{title: "Hardware tests", argv: []string{
		"env",
		"XNIC_HWTEST_ADDR=" + netip.AddrPortFrom(s.Addr, s.Port).String(),
		"XNIC_HWTEST_PEER=" + netip.AddrPortFrom(s.Peer, s.Port).String(),
		"XNIC_HWTEST_PEER_COMMAND=" + lab.ExecLine(s.onPeer(s.dir+"/hwtest", "agent")),
		s.Tests, "-test.v", "-test.short", "-test.run=" + s.TestPattern,
	}})
}

// only returns the subnet that selects one address, for the doctor and XNIC_IFACE.
func only(addr netip.Addr) string { return netip.PrefixFrom(addr, addr.BitLen()).String() }

// job returns the command that runs xnic as one rank on each host. A shell gives each rank its own
// address and path of xnic, since the launcher gives all the same.
func (s *session) job(args ...string) []string {
	rank := func(addr netip.Addr, xnic string) string {
		return lab.ExecLine(append([]string{"env", "XNIC_IFACE=" + only(addr), xnic}, args...))
	}
	script := fmt.Sprintf(`if [ "$PMI_RANK" = 0 ]; then %s; else %s; fi`, rank(s.Addr, s.self), rank(s.Peer, s.dir+"/xnic"))
	return []string{
		s.self, "run", "--flat", "--stdin", "none", "--dir", "/", "--hosts", "localhost," + s.loginAsHost(),
		"--rsh", strings.TrimPrefix(lab.ExecLine(s.RemoteShell), "exec "), "--agent", s.dir + "/xnic", "/bin/sh", "-c", script,
	}
}

// loginAsHost puts an IPv6 address in the brackets that a list of hosts needs.
func (s *session) loginAsHost() string {
	name := strings.LastIndexByte(s.Login, '@') + 1
	if !strings.Contains(s.Login[name:], ":") {
		return s.Login
	}
	return s.Login[:name] + "[" + s.Login[name:] + "]"
}

func (s *session) writeSection(ctx context.Context, w io.Writer, section section) (passed bool, err error) {
	fmt.Fprintf(s.Progress, "%s...\n", section.title)
	if _, err := fmt.Fprintf(w, "\n## %s\n\n```\n", section.title); err != nil {
		return false, err
	}
	limited, cancel := context.WithTimeout(ctx, sectionTimeout)
	defer cancel()
	// Standard error has the benchmarks' progress, so it is kept only if it may explain a failure.
	var stderr bytes.Buffer
	cmd := s.command(limited, section.argv)
	cmd.Stdout = w
	cmd.Stderr = &stderr
	start := time.Now()
	result := cmd.Run()
	passed = result == nil || section.alsoPasses != 0 && cmd.ProcessState.ExitCode() == section.alsoPasses
	verdict := "Passed"
	if passed {
		stderr.Reset()
	} else {
		verdict = "Failed with " + strconv.Quote(result.Error())
	}
	_, err = fmt.Fprintf(w, "%s```\n\n%s in %v.\n", &stderr, verdict, time.Since(start).Round(time.Second))
	return passed, errors.Join(err, ctx.Err())
}

func (s *session) command(ctx context.Context, argv []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "XNIC_") })
	cmd.Env = append(cmd.Env, s.settings...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = grace
	return cmd
}
