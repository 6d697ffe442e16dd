//go:build linux && !portable

package cpuquota

import (
	"bytes"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

func open() *Meter { return openUnder("/", runtime.NumCPU()) }

// openUnder is Open for the file system at root, and a process that may run on so many CPUs.
func openUnder(root string, cpus int) *Meter {
	groups := readFile(root, "proc/self/cgroup")
	mounts := readFile(root, "proc/self/mountinfo")
	own, ok := findGroup(groups, mounts, "cpu")
	if !ok {
		return nil
	}
	limited, q := own.tightest(root)
	if q == (quota{}) || q.cpus() >= float64(cpus) {
		return nil
	}
	if own.v2 {
		return newMeter(q, openCounter(filepath.Join(root, limited.dir(), "cpu.stat")))
	}
	// Version 1 counts usage in another controller, whose groups may hold other processes.
	accounting, ok := findGroup(groups, mounts, "cpuacct")
	if !ok || accounting.path != own.path {
		return newMeter(q, processTime)
	}
	accounting.path = limited.path
	return newMeter(q, openCounter(filepath.Join(root, accounting.dir(), "cpuacct.usage")))
}

// openCounter returns a function that reads a usage file, or processTime if the file cannot be opened.
// The descriptor stays open for the life of the process.
func openCounter(path string) func() (time.Duration, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return processTime
	}
	text := make([]byte, 64)
	return func() (time.Duration, error) {
		n, err := unix.Pread(fd, text, 0)
		if err != nil {
			return 0, err
		}
		return parseUsage(text[:n])
	}
}

// parseUsage reads the first line of cpu.stat (version 2) or cpuacct.usage (version 1).
func parseUsage(text []byte) (time.Duration, error) {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	number, v2 := bytes.CutPrefix(line, []byte("usage_usec "))
	n, err := strconv.ParseInt(string(number), 10, 64)
	if v2 {
		return time.Duration(n) * time.Microsecond, err
	}
	return time.Duration(n), err
}

func processTime() (time.Duration, error) {
	var t unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t)
	return time.Duration(t.Nano()), err
}
