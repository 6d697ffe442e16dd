package lab

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	reaperName  = "xnic-lab-reaper"
	firstHostFD = 3
)

// A reaper is a process that outlives the lab's owner just long enough to kill whatever
// runs on the hosts: the parent-death signal does not reach grandchildren or daemons.
// It holds the hosts' namespaces in order, which is also how Shell finds them.
type reaper struct {
	cmd   *exec.Cmd
	stdin io.Closer // the reaper acts when this closes
}

// The reaper is a copy of whichever program built the lab.
func init() {
	if len(os.Args) == 3 && os.Args[0] == reaperName {
		hosts, _ := strconv.Atoi(os.Args[2])
		reap(os.Args[1], hosts)
		unix.Exit(0) // os.Exit would linger for a second under the race detector.
	}
}

func startReaper(hosts []*Host) (*reaper, error) {
	cmd := &exec.Cmd{
		Path: "/proc/self/exe",
		Args: []string{reaperName, strconv.Itoa(os.Getpid()), strconv.Itoa(len(hosts))},
		Env:  []string{},
		Dir:  "/",
		// What is sent to the owner's process group must miss it.
		SysProcAttr: &unix.SysProcAttr{Setsid: true},
	}
	for _, h := range hosts {
		file, err := os.Open(descriptorPath(os.Getpid(), int(h.ns.handle)))
		if err != nil {
			return nil, err
		}
		defer file.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the reaper: %w", err)
	}
	return &reaper{cmd: cmd, stdin: stdin}, nil
}

// close returns once the hosts are empty.
func (k *reaper) close() error {
	k.stdin.Close()
	return k.cmd.Wait()
}

func reap(owner string, hosts int) {
	var namespaces []string
	for i := range hosts {
		if name, err := os.Readlink(descriptorPath(os.Getpid(), firstHostFD+i)); err == nil {
			namespaces = append(namespaces, name)
		}
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	// A process may fork between being found and being killed.
	for killMembers(namespaces, owner) {
		time.Sleep(time.Millisecond)
	}
}

// killMembers reports whether it found any. It spares the owner, whose thread may be inside a host.
func killMembers(namespaces []string, owner string) (found bool) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		id := filepath.Base(dir)
		if name, _ := os.Readlink(dir + "/ns/net"); id != owner && slices.Contains(namespaces, name) {
			pid, _ := strconv.Atoi(id)
			found = unix.Kill(pid, unix.SIGKILL) == nil || found
		}
	}
	return found
}

func descriptorPath(pid, fd int) string { return fmt.Sprintf("/proc/%d/fd/%d", pid, fd) }
