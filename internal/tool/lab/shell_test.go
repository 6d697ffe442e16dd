package lab_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == lab.ShellCommand {
		fmt.Fprintln(os.Stderr, lab.Shell(os.Args[2:]))
		os.Exit(1)
	}
	m.Run()
}

func remote(shell []string, words ...string) *exec.Cmd {
	return exec.Command(shell[0], slices.Concat(shell[1:], words)...)
}

func TestShellEntersHostFromAnywhere(t *testing.T) {
	l := labtest.New(t, lab.Config{Hosts: 3})
	shell := l.RemoteShell(os.Args[0])
	to := l.Hosts[2]
	program, err := l.ShellProgram(shell)
	check(t, err)
	name := to.Addr.String()
	identify := "cat /proc/sys/kernel/hostname /sys/class/net/eth0/address"
	for from, cmd := range map[string]*exec.Cmd{
		"outside":       remote(shell, name, identify),
		"another host":  remote(shell, "10.77.0.1", strings.Join(shell, " "), name, identify),
		"the same host": remote(shell, name, strings.Join(shell, " "), name, identify),
		"one program":   exec.Command(program, name, "exec", identify),
	} {
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != fmt.Sprintf("%s\n%s\n", name, to.MAC) {
			t.Errorf("from %s: %v: %s", from, err, out)
		}
	}
}

func TestShellStatus(t *testing.T) {
	shell := labtest.New(t, lab.Config{}).RemoteShell(os.Args[0])
	for host, want := range map[string]int{"10.77.0.2": 7, "10.77.0.3": 255, "elsewhere": 255} {
		cmd := remote(shell, host, "exit 7")
		out, _ := cmd.CombinedOutput()
		if got := cmd.ProcessState.ExitCode(); got != want || strings.Contains(string(out), host) != (want == 255) {
			t.Errorf("%s: status %d, want %d: %s", host, got, want, out)
		}
	}
}

func TestSlowShellMakesOneLoginAtATime(t *testing.T) {
	const logins, delay = 4, 100 * time.Millisecond
	l := labtest.New(t, lab.Config{})
	started := time.Now()
	var cmds []*exec.Cmd
	for range logins {
		cmd := remote(l.SlowShell(os.Args[0], delay), "10.77.0.2", "true")
		check(t, l.Hosts[0].Start(cmd))
		cmds = append(cmds, cmd)
	}
	for _, cmd := range cmds {
		check(t, cmd.Wait())
	}
	if took := time.Since(started); took < logins*delay {
		t.Errorf("%d logins took only %v", logins, took)
	}
}

func TestDaemonDiesWithOwner(t *testing.T) {
	labtest.NeedRoot(t)
	if os.Getenv("LAB_TEST_OWNER") != "" {
		shell := labtest.New(t, lab.Config{}).RemoteShell(os.Args[0])
		daemon := remote(shell, "10.77.0.2", "setsid sh -c 'echo started; exec sleep 1000' &")
		daemon.Stdout = os.Stdout
		check(t, daemon.Run())
		time.Sleep(time.Minute)
	}
	r, w, err := os.Pipe()
	check(t, err)
	defer r.Close()
	check(t, r.SetReadDeadline(time.Now().Add(30*time.Second)))
	owner := exec.Command(os.Args[0], "-test.run=^TestDaemonDiesWithOwner$")
	owner.Env = append(os.Environ(), "LAB_TEST_OWNER=1")
	owner.Stdout = w
	check(t, owner.Start())
	w.Close()
	line, _ := bufio.NewReader(r).ReadString('\n')
	check(t, owner.Process.Kill())
	_ = owner.Wait()
	if _, err := io.ReadAll(r); line != "started\n" || err != nil {
		t.Errorf("the daemon said %q, and waiting for its end gave %v", line, err)
	}
}

func TestLargeLabUsesNoARP(t *testing.T) {
	hosts := labtest.New(t, lab.Config{Hosts: 64}).Hosts
	for i, h := range hosts {
		if delivered(t, h, hosts[(i+1)%len(hosts)], 1, 100) != 1 {
			t.Errorf("host %d does not reach the next", i)
		}
		labtest.Do(t, h, func() error {
			entries, err := netlink.NeighList(0, netlink.FAMILY_V4)
			entries = slices.DeleteFunc(entries, func(n netlink.Neigh) bool { return n.State != netlink.NUD_PERMANENT })
			if len(entries) != len(hosts)-1 {
				t.Errorf("host %d has %d permanent neighbours", i, len(entries))
			}
			return err
		})
	}
}
