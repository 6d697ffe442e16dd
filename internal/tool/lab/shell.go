package lab

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

const (
	// ShellCommand is the subcommand under which a program calls Shell.
	ShellCommand = "lab-shell"

	exitNoLogin = 255 // as ssh
)

// RemoteShell returns the lab's stand-in for ssh: a command line to which the caller
// adds a host's address and a command. It works outside the lab and on its hosts.
// The program self must pass what follows ShellCommand to Shell.
func (l *Lab) RemoteShell(self string) []string { return l.SlowShell(self, 0) }

// SlowShell is RemoteShell with a cost: a login takes the given time, and each calling
// host makes one at a time. The machine outside the lab counts as one host.
func (l *Lab) SlowShell(self string, login time.Duration) []string {
	return []string{self, ShellCommand, strconv.Itoa(l.reaper.cmd.Process.Pid), strconv.Itoa(len(l.Hosts)), login.String()}
}

// ShellProgram wraps a remote shell in one executable, for launchers that take only a
// path, such as mpiexec.hydra -launcher rsh -launcher-exec. It lasts as long as the lab.
func (l *Lab) ShellProgram(shell []string) (path string, err error) {
	fd, err := unix.MemfdCreate(ShellCommand, unix.MFD_CLOEXEC)
	if err != nil {
		return "", fmt.Errorf("lab: create a script in memory: %w", err)
	}
	script := os.NewFile(uintptr(fd), ShellCommand)
	l.scripts = append(l.scripts, script)
	_, err = script.WriteString("#!/bin/sh\nhost=$1\nshift\n" + ExecLine(shell) + ` "$host" "$*"` + "\n")
	return descriptorPath(os.Getpid(), fd), err
}

// ExecLine returns a shell command that replaces the shell with argv.
func ExecLine(argv []string) string {
	line := "exec"
	for _, word := range argv {
		line += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return line
}

// Shell turns this process into sh -c COMMAND on a host, whose name is its address.
// Unlike ssh, it keeps the environment and the directory. It returns only if args are
// not from RemoteShell; a failed login ends the process with a message and status 255.
func Shell(args []string) error {
	if len(args) < 5 {
		return errors.New("lab: the remote shell needs a host and a command")
	}
	reaper, reaperErr := strconv.Atoi(args[0])
	hosts, hostsErr := strconv.Atoi(args[1])
	delay, delayErr := time.ParseDuration(args[2])
	if err := errors.Join(reaperErr, hostsErr, delayErr); err != nil {
		return fmt.Errorf("lab: the remote shell's arguments are damaged: %w", err)
	}
	signal.Reset()
	err := login{reaper: reaper, hosts: hosts, delay: delay}.run(args[3], strings.Join(args[4:], " "))
	fmt.Fprintf(os.Stderr, "%s: %s: %v\n", ShellCommand, args[3], err)
	os.Exit(exitNoLogin)
	return nil
}

type login struct {
	reaper, hosts int
	delay         time.Duration
}

// run returns only on failure.
func (l login) run(host, command string) error {
	index := hostIndex(l.hosts, host)
	if index < 0 {
		return errors.New("no such host in the lab")
	}
	if err := l.takeTurn(); err != nil {
		return fmt.Errorf("wait for other logins: %w", err)
	}
	runtime.LockOSThread() // The new program has the namespaces of the thread that starts it.
	ns, err := netns.GetFromPath(descriptorPath(l.reaper, firstHostFD+index))
	if err != nil {
		return fmt.Errorf("the lab is closed, or belongs to another user: %w", err)
	}
	if err := netns.Set(ns); err != nil {
		return fmt.Errorf("enter the host: %w", err)
	}
	if err := setHostIdentity(host); err != nil {
		return err
	}
	// A remote command is out of the terminal's reach. A group leader is already, and fails.
	_, _ = unix.Setsid()
	return unix.Exec("/bin/sh", []string{"sh", "-c", command}, os.Environ())
}

// takeTurn spends the delay holding a lock on the calling host's namespace.
func (l login) takeTurn() error {
	if l.delay == 0 {
		return nil
	}
	caller, err := netns.Get()
	if err != nil {
		return err
	}
	defer caller.Close()
	if err := unix.Flock(int(caller), unix.LOCK_EX); err != nil {
		return err
	}
	time.Sleep(l.delay)
	return nil
}

// setHostIdentity gives the thread a host name, and a /sys that lists the host's
// interfaces. MPI libraries go by both.
func setHostIdentity(name string) error {
	if err := unix.Unshare(unix.CLONE_NEWUTS | unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("create namespaces for the host's name and mounts: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("keep mounts from the machine: %w", err)
	}
	// EBUSY: the caller is on this host, and has its /sys.
	if err := unix.Mount("sysfs", "/sys", "sysfs", 0, ""); err != nil && !errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("mount /sys: %w", err)
	}
	return unix.Sethostname([]byte(name))
}

// hostIndex returns -1 if no host has the name.
func hostIndex(hosts int, name string) int {
	for i := range min(hosts, maxHosts) {
		if name == hostAddr(i).String() || name == hostAddr6(i).String() {
			return i
		}
	}
	return -1
}
