//go:build interop

package interop

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// head is the host where jobs are started. It runs no rank.
const head = 0

// A cluster is a lab whose hosts are called n0, n1 and so on, and share root's home.
type cluster struct {
	*lab.Lab
	t    *testing.T
	home string
	env  []string // of everything that is started
}

func newCluster(t *testing.T, nodes int) *cluster {
	labtest.NeedRoot(t)
	// Slurm puts Unix sockets here, for which the path of t.TempDir can be too long.
	home, err := os.MkdirTemp("", "cluster")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(home) })
	c := &cluster{
		Lab:  labtest.New(t, lab.Config{Hosts: 1 + nodes}),
		t:    t,
		home: home,
		env:  []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home},
	}
	hosts := "127.0.0.1 localhost\n"
	for i, h := range c.Hosts {
		hosts += fmt.Sprintln(h.Addr, hostName(i))
	}
	c.write("etc/hosts", hosts)
	c.write("etc/passwd", "root:x:0:0::"+home+":/bin/sh\nsshd:*:100:65534::/run/sshd:/bin/false\n")
	c.write("etc/shadow", "root:*:::::::\n")
	return c
}

func hostName(host int) string { return fmt.Sprint("n", host) }

// names returns the name of each host but the head.
func (c *cluster) names() (names []string) {
	for host := 1; host < len(c.Hosts); host++ {
		names = append(names, hostName(host))
	}
	return names
}

// addrs is like names, for the lab's own shell, which knows hosts by address.
func (c *cluster) addrs() (addrs []string) {
	for _, h := range c.Hosts[1:] {
		addrs = append(addrs, h.Addr.String())
	}
	return addrs
}

// labShell returns the path of a program that stands in for ssh.
func (c *cluster) labShell() string {
	path, err := c.ShellProgram(c.RemoteShell(xnic))
	check(c.t, err)
	return path
}

func (c *cluster) path(name string) string { return filepath.Join(c.home, name) }

func (c *cluster) write(name, text string) (path string) {
	path = c.path(name)
	check(c.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(c.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (c *cluster) read(name string) string {
	text, err := os.ReadFile(c.path(name))
	check(c.t, err)
	return string(text)
}

// command prepares a process that becomes argv on a host. The lab's shell has given it
// mounts and a host name of its own by the time that it changes them.
func (c *cluster) command(host int, argv ...string) *exec.Cmd {
	script := fmt.Sprintf(`set -e
echo %[1]s >/proc/sys/kernel/hostname
for file in hosts passwd shadow; do mount -n --bind "$HOME/etc/$file" /etc/$file; done
mkdir -p -m 755 "$HOME/run-%[1]s/sshd" "$HOME/run-%[1]s/munge"
mount -n --bind "$HOME/run-%[1]s" /run
exec %[2]s`, hostName(host), quote(argv...))
	words := slices.Concat(c.RemoteShell(xnic), []string{c.Hosts[host].Addr.String(), script})
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*waitLimit)
	c.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Env = c.env
	cmd.Dir = c.home
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// start leaves argv running until the test ends. Its output goes to the file called log,
// which a failed test prints.
func (c *cluster) start(log string, host int, argv ...string) *os.Process {
	file, err := os.Create(c.path(log))
	check(c.t, err)
	defer file.Close()
	cmd := c.command(host, argv...)
	cmd.Stdout, cmd.Stderr = file, file
	check(c.t, cmd.Start())
	c.t.Cleanup(func() {
		_ = cmd.Wait() // The test's context has killed it.
		if c.t.Failed() {
			c.t.Logf("%s:\n%s", log, c.read(log))
		}
	})
	return cmd.Process
}

func (c *cluster) awaitLog(log, text string) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%q in %s", text, log), func() bool { return strings.Contains(c.read(log), text) })
}

// An outcome is how a command ended.
type outcome struct {
	status         int
	stdout, stderr string
}

func (o outcome) String() string {
	return fmt.Sprintf("status %d\nstandard output:\n%sstandard error:\n%s", o.status, o.stdout, o.stderr)
}

// try runs argv on the head. It may fail, but must end by itself.
func (c *cluster) try(argv ...string) outcome {
	c.t.Helper()
	var stdout, stderr strings.Builder
	cmd := c.command(head, argv...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err := cmd.Run()
	o := outcome{status: cmd.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String()}
	if o.status < 0 {
		c.t.Fatalf("%q: %v: %v", argv, err, o)
	}
	return o
}

// run is try for a command that must succeed. It returns the standard output.
func (c *cluster) run(argv ...string) string {
	c.t.Helper()
	o := c.try(argv...)
	if o.status != 0 {
		c.t.Fatalf("%q: %v", argv, o)
	}
	return o.stdout
}
