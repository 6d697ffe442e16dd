// Package affinity ties threads, and the processes that they start, to CPUs.
package affinity

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

func current() (set unix.CPUSet, err error) {
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return set, fmt.Errorf("read the thread's CPUs: %w", err)
	}
	return set, nil
}

// Allowed returns the CPUs that the calling thread may use.
func Allowed() ([]int, error) {
	allowed, err := current()
	if err != nil {
		return nil, err
	}
	var cpus []int
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// Do calls start on a thread that is bound to cpus, if any. A process that it starts is
// thus bound before its first instruction.
func Do(cpus []int, start func() error) error {
	if len(cpus) == 0 {
		return start()
	}
	undo, err := Dedicate(cpus)
	if err != nil {
		return err
	}
	defer undo() // A thread that ended would fire its children's Pdeathsig.
	return start()
}

// Dedicate gives the calling goroutine a thread of its own on exactly these CPUs, and
// returns the function that undoes that.
func Dedicate(cpus []int) (undo func(), err error) {
	var wanted, granted unix.CPUSet
	for _, cpu := range cpus {
		wanted.Set(max(cpu, 0))
		if cpu < 0 || !wanted.IsSet(cpu) {
			return nil, fmt.Errorf("there is no CPU %d; lscpu lists them", cpu)
		}
	}
	runtime.LockOSThread()
	before, err := current()
	if err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	undo = func() {
		// A thread that cannot have its CPUs back stays locked, and so ends with its goroutine.
		if unix.SchedSetaffinity(0, &before) == nil {
			runtime.UnlockOSThread()
		}
	}
	// The kernel silently leaves out CPUs that the process may not use.
	if unix.SchedSetaffinity(0, &wanted) != nil || unix.SchedGetaffinity(0, &granted) != nil || granted != wanted {
		undo()
		return nil, fmt.Errorf("cannot run on the CPUs %v: each must be online and in this process's cpuset; "+
			"lscpu lists them", cpus)
	}
	return undo, nil
}
