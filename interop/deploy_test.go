//go:build interop

package interop

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

const unitFile = "../deploy/xnic-example.service"

// A site is a lab, and a folder with examples/service and a key that any user can read.
type site struct {
	*lab.Lab
	program, key string
}

func newSite(t *testing.T, config lab.Config) site {
	l := labtest.New(t, config)
	dir, err := os.MkdirTemp("", "site")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	s := site{l, filepath.Join(dir, "service"), filepath.Join(dir, "key")}
	tool(t, "go", "build", "-buildvcs=false", "-o", s.program, "../examples/service")
	tool(t, xnic, "keygen", "-o", s.key)
	tool(t, "chmod", "-R", "a+rX", dir)
	return s
}

// asUser prepares the program for an ordinary user, who may lock too little memory for a queue.
func (s site) asUser(t *testing.T, uid string, privileges []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), need(t, "prlimit"), slices.Concat(
		[]string{"--memlock=65536", need(t, "setpriv"), "--reuid=" + uid, "--regid=" + uid, "--clear-groups", "--pdeathsig=keep"},
		privileges, []string{s.program}, args)...)
	cmd.Env = []string{"XNIC_KEY_FILE=" + s.key, "XNIC_DEVICE=xdp"}
	return cmd
}

// serveOn starts a server, and returns its first line: its Info, or why it has none.
func serveOn(t *testing.T, h *lab.Host, cmd *exec.Cmd) string {
	t.Helper()
	stderr, err := cmd.StderrPipe()
	check(t, err)
	check(t, h.Start(cmd))
	t.Cleanup(func() { _ = cmd.Wait() }) // By now the test's context has killed it.
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	return line
}

// wantAnswer asks a server from the second host.
func (s site) wantAnswer(t *testing.T, server string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), s.program, "-n", "1", s.Hosts[1].Addr.String()+":0", server)
	cmd.Env = []string{"XNIC_KEY_FILE=" + s.key}
	if answer := textOf(t, s.Hosts[1], cmd); !strings.Contains(answer, "1 correct replies") {
		t.Errorf("the answer is %q", answer)
	}
}

// wantKernelBypassed checks that the first host's UDP stack has delivered no datagram.
func (s site) wantKernelBypassed(t *testing.T) {
	t.Helper()
	if counters := textOf(t, s.Hosts[0], exec.Command("cat", "/proc/net/snmp")); !strings.Contains(counters, "\nUdp: 0 ") {
		t.Errorf("datagrams came through the kernel:\n%s", counters)
	}
}

func textOf(t *testing.T, h *lab.Host, cmd *exec.Cmd) string {
	t.Helper()
	var text strings.Builder
	cmd.Stdout, cmd.Stderr = &text, &text
	if err := h.Run(cmd); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, &text)
	}
	return text.String()
}

// quoted returns the group of the first line of a file that matches.
func quoted(t *testing.T, file, pattern string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	check(t, err)
	match := regexp.MustCompile("(?m)^" + pattern + "$").FindSubmatch(text)
	if match == nil {
		t.Fatalf("%s has no line like %s", file, pattern)
	}
	return string(match[1])
}

func TestUnitsAreValid(t *testing.T) {
	dir := t.TempDir()
	verify := exec.Command(need(t, "systemd-analyze"), "verify")
	for _, file := range []string{unitFile, nodeUnit, nodeSocketUnit, keepUnit} {
		text, err := os.ReadFile(file)
		check(t, err)
		unit := filepath.Join(dir, filepath.Base(file)) // its program must exist
		check(t, os.WriteFile(unit, regexp.MustCompile(`/usr/local/bin/[\w-]+`).ReplaceAllLiteral(text, []byte(xnic)), 0o644))
		verify.Args = append(verify.Args, unit)
	}
	// A setting that it does not know is only a warning.
	if out, err := verify.CombinedOutput(); err != nil || strings.Contains(string(out), "xnic-") {
		t.Errorf("systemd-analyze verify: %v\n%s", err, out)
	}
}

// privilegesOf returns the flags with which setpriv gives what a unit does.
func privilegesOf(t *testing.T, unit string) []string {
	set := func(setting string) string {
		return "-all" + strings.ReplaceAll(strings.ToLower(" "+quoted(t, unit, setting+"=(.*)")), " cap_", ",+")
	}
	ambient := set("AmbientCapabilities")
	return []string{
		"--inh-caps=" + ambient, "--ambient-caps=" + ambient, "--bounding-set=" + set("CapabilityBoundingSet"),
		"--no-new-privs",
	}
}

func TestUnitsPrivilegesSuffice(t *testing.T) {
	s := newSite(t, lab.Config{})
	addr := s.Hosts[0].Addr.String() + ":7400"
	server := s.asUser(t, "61184", privilegesOf(t, unitFile), addr)
	t.Log(serveOn(t, s.Hosts[0], server))
	s.wantAnswer(t, addr)
	s.wantKernelBypassed(t)

	check(t, server.Process.Signal(unix.SignalNum(quoted(t, unitFile, "KillSignal=(.*)"))))
	check(t, server.Wait())
}
