//go:build interop

package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

const nodeUnit, nodeSocketUnit = "../deploy/xnic-node.service", "../deploy/xnic-node.socket"

func TestNodeUnitServesAUserWithoutPrivileges(t *testing.T) {
	if path := quoted(t, nodeSocketUnit, "ListenSequentialPacket=(.*)"); path != node.DefaultSocket {
		t.Errorf("the unit listens at %s, where no client looks", path)
	}
	s := newSite(t, lab.Config{})
	managed, direct := s.Hosts[0], s.Hosts[1]
	daemon := site{program: filepath.Join(filepath.Dir(s.program), "xnic")}
	tool(t, "install", "-m", "755", xnic, daemon.program)
	socket := filepath.Join(filepath.Dir(s.program), "node.sock")

	manager := exec.CommandContext(t.Context(), need(t, "systemd-socket-activate"), append(
		[]string{"--seqpacket", "--listen", socket, "--setenv", "XNIC_IFACE=" + managed.Interface},
		daemon.asUser(t, "61184", privilegesOf(t, nodeUnit), "node").Args...)...)
	manager.Stderr = t.Output()
	check(t, managed.Start(manager))
	t.Cleanup(func() { _ = manager.Wait() }) // By now the test's context has killed it.
	awaitListener(t, manager, socket)
	tool(t, "chmod", quoted(t, nodeSocketUnit, "SocketMode=(.*)"), socket)

	addr := direct.Addr.String() + ":7400"
	t.Log(serveOn(t, direct, s.asUser(t, "61185", privilegesOf(t, unitFile), addr)))
	client := s.asUser(t, "65534", nil, "-n", "1", managed.Addr.String()+":0", addr)
	client.Env = append(client.Env, "XNIC_DEVICE=auto", "XNIC_NODE_SOCKET="+socket)
	text := textOf(t, managed, client)
	if !strings.Contains(text, "1 correct replies") || !strings.Contains(text, "whose manager has xdp") {
		t.Errorf("the client printed %q", text)
	}
	s.wantKernelBypassed(t)

	check(t, manager.Process.Signal(unix.SIGTERM))
	check(t, manager.Wait())
	_, err := os.Stat(socket) // It is systemd's, and serves the next start.
	check(t, err)
}

// awaitListener waits until the process's network namespace has a socket that listens at path.
func awaitListener(t *testing.T, cmd *exec.Cmd, path string) {
	const accepts = " 00010000 " // __SO_ACCEPTCON
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/unix", cmd.Process.Pid))
		check(t, err)
		for line := range strings.Lines(string(table)) {
			if strings.Contains(line, accepts) && strings.Contains(line, path) {
				return
			}
		}
	}
	t.Fatalf("nothing listens at %s", path)
}

func TestCapabilitiesOnXnicAloneGiveAJobAFXDP(t *testing.T) {
	s := newSite(t, lab.Config{})
	dir := filepath.Dir(s.program)
	ring := filepath.Join(dir, "ring")
	capable := filepath.Join(dir, "xnic")
	agent := filepath.Join(dir, "agent")
	tool(t, "go", "build", "-buildvcs=false", "-o", ring, "../examples/ring")
	tool(t, "cp", xnic, capable)
	tool(t, "chmod", "a+rx", ring, capable)
	tool(t, need(t, "setcap"), quoted(t, "../docs/deployment.md", `sudo setcap (\S+) .*`), capable)
	script := fmt.Sprintf("#!/bin/sh\nexec %s --reuid=61184 --regid=61184 --clear-groups %s \"$@\"\n", need(t, "setpriv"), capable)
	check(t, os.WriteFile(agent+".txt", []byte(script), 0o644))
	tool(t, "install", agent+".txt", agent) // a file that we had open for writing could be busy

	out, err := exec.CommandContext(t.Context(), xnic, "run", "--lab", "2", "-n", "4", "--agent", agent,
		"--dir", dir, ring).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "4 ranks add up to 6") || !strings.Contains(string(out), "whose manager has xdp") {
		t.Errorf("%v, with the output:\n%s", err, out)
	}
}
