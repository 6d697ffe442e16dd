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
	keeperName  = "xnic-lab-keeper"
	firstHostFD = 3
)

// A keeper is a process that outlives the lab's owner just long enough to kill whatever
// runs on the hosts: the parent-death signal does not reach grandchildren or daemons.
// It holds the hosts' namespaces in order, which is also how Shell finds them.
type keeper struct {
	cmd      *exec.Cmd
	lifeline io.Closer // the keeper acts when this closes
}

// The keeper is a copy of whichever program built the lab.
func init() {
	if len(os.Args) == 3 && os.Args[0] == keeperName {
		hosts, _ := strconv.Atoi(os.Args[2])
		keep(os.Args[1], hosts)
		unix.Exit(0) // os.Exit would linger for a second under the race detector.
	}
}

func startKeeper(hosts []*Host) (*keeper, error) {
	cmd := &exec.Cmd{
		Path: "/proc/self/exe",
		Args: []string{keeperName, strconv.Itoa(os.Getpid()), strconv.Itoa(len(hosts))},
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
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the keeper: %w", err)
	}
	return &keeper{cmd, lifeline}, nil
}

// close returns once the hosts are empty.
func (k *keeper) close() error {
	k.lifeline.Close()
	return k.cmd.Wait()
}

func keep(owner string, hosts int) {
	var namespaces []string
	for i := range hosts {
		if name, err := os.Readlink(descriptorPath(os.Getpid(), firstHostFD+i)); err == nil {
			namespaces = append(namespaces, name)
		}
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	// A process may fork between being found and being killed.
	for killResidents(namespaces, owner) {
		time.Sleep(time.Millisecond)
	}
}

// killResidents reports whether it found any. The owner may be visiting a host.
func killResidents(namespaces []string, owner string) (found bool) {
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
