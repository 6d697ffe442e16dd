package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/doctor"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

const nobody = 65534

// publicFolder returns an empty folder that any user can enter.
func publicFolder(t *testing.T) string {
	dir, err := os.MkdirTemp(filepath.Dir(binary), "")
	check(t, err)
	check(t, os.Chmod(dir, 0o755))
	return dir
}

func asNobody(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return cmd
}

// wantRefusal runs a command that must fail, and say why.
func wantRefusal(t *testing.T, cmd *exec.Cmd, want string) {
	t.Helper()
	if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), want) {
		t.Errorf("%v: %v, printed %q; want %q", cmd.Args, cmd.ProcessState, out, want)
	}
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("%v is left: %v", left, err)
	}
}

func TestNodeOwnsItsSocket(t *testing.T) {
	dir := publicFolder(t)
	socket := filepath.Join(dir, "node.sock")
	node := func() *exec.Cmd { return command(t, "node", "--iface", "lo", "--socket", socket) }
	start := func() *exec.Cmd {
		cmd := node()
		background(t, cmd, (*exec.Cmd).Start)("loopback has no NIC")
		wantRefusal(t, node(), "another node manager")
		client, err := xnic.Open(xnic.Config{Key: xnic.NewKey(), Device: xnic.DeviceNode, NodeSocket: socket})
		check(t, err)
		check(t, client.Close())
		return cmd
	}
	killed := start()
	check(t, killed.Process.Kill())
	_ = killed.Wait() // the status is that signal
	_, err := os.Stat(socket)
	check(t, err)

	heir := start()
	check(t, heir.Process.Signal(syscall.SIGTERM))
	check(t, heir.Wait())
	wantEmpty(t, dir)
}

func TestNodeNamesBadInput(t *testing.T) {
	dir := publicFolder(t)
	file := filepath.Join(publicFolder(t), "precious")
	check(t, os.WriteFile(file, nil, 0o600))
	for flags, want := range map[string]string{
		"":                            "--iface",
		"--iface nonesuch":            "ip -brief address",
		"--iface lo --cpu 100000":     "no CPU 100000",
		"--iface lo --cpu -1":         "no CPU -1",
		"--iface lo --socket " + file: "not a socket",
		"--iface lo --socket " + dir + "/" + strings.Repeat("x", 200): "Linux allows 107",
	} {
		wantRefusal(t, command(t, append([]string{"node", "--socket", dir + "/socket"}, strings.Fields(flags)...)...), want)
	}
	wantEmpty(t, dir)
	_, err := os.Stat(file)
	check(t, err)
}

func TestNodeServesEveryUser(t *testing.T) {
	h := labtest.New(t, lab.Config{Queues: 2}).Hosts[0]
	socket := filepath.Join(publicFolder(t), "run", "xnic", "node.sock")
	cpu := lastCPU()
	node := command(t, "node", "--iface", h.Interface, "--socket", socket, "--port", "7400", "--cpu", cpu)
	node.Env = append(node.Env, "XNIC_ATTACH=native")
	node.Path = "/bin/sh"
	node.Args = append([]string{"sh", "-c", `umask 077; exec "$@"`, "sh"}, node.Args...)
	background(t, node, h.Start)(fmt.Sprintf("xdp on %v:7400", h.Addr))

	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", node.Process.Pid))
	if !slices.ContainsFunc(threads, func(status string) bool { return allowedCPUs(status) == cpu }) {
		t.Errorf("no thread is bound to CPU %s", cpu)
	}

	var r doctor.Report
	cmd := asNobody(command(t, "doctor", "--json", h.Interface))
	cmd.Env = []string{"XNIC_NODE_SOCKET=" + socket}
	check(t, json.Unmarshal(verdict(t, cmd, h.Run, 0), &r))
	if r.Interfaces[0].Device != "node" || r.Host.Manager.Addr.Port() != 7400 {
		t.Errorf("the doctor says:\n%v", r)
	}
}

func allowedCPUs(statusFile string) string {
	text, _ := os.ReadFile(statusFile) // a thread may end
	_, rest, _ := strings.Cut(string(text), "Cpus_allowed_list:\t")
	list, _, _ := strings.Cut(rest, "\n")
	return list
}

func lastCPU() string {
	list := allowedCPUs("/proc/self/status")
	return list[strings.LastIndexAny(list, ",-")+1:]
}

func TestDoctorChecksAClusterThroughItsManagers(t *testing.T) {
	l := labtest.New(t, lab.Config{})
	dir := publicFolder(t)
	for _, h := range l.Hosts {
		background(t, command(t, "node", "--iface", h.Interface, "--socket", filepath.Join(dir, h.Addr.String())), h.Start)("xdp on")
	}
	cmd := clusterCommand(t, l, "--json")
	at := slices.Index(cmd.Args, "doctor") - 1
	cmd.Args = slices.Insert(cmd.Args, at, "/bin/sh", "-c", `XNIC_NODE_SOCKET=$0/$XNIC_HOST exec "$@"`, dir)
	r := checkCluster(t, cmd, 0)
	if !r.Pairs[0].Reached || r.Hosts[0].Device != xnic.DeviceNode || strings.Contains(r.String(), "udp") {
		t.Errorf("the report is:\n%v", r)
	}
}
