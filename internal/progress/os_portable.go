//go:build !linux || portable

package progress

import (
	"errors"
	"fmt"
	"runtime"
	"time"
)

// A Hub is always idle, since this build has no shared memory. A nil one will do.
type Hub struct{}

func (*Hub) Polling() bool           { return false }
func (*Hub) Poll(time.Duration) bool { return false }
func (*Hub) PollInline(int)          {}
func (*Hub) Spin()                   {}
func (*Hub) Arm() bool               { return true }
func (*Hub) HasWork() bool           { return false }
func (*Hub) Disarm()                 {}

// yieldCore yields only to other goroutines, since Go has no portable sched_yield.
func yieldCore() { runtime.Gosched() }

func dedicateThread([]int) (undo func(), err error) {
	return nil, fmt.Errorf("only xnic's build for Linux can bind a thread to CPUs%.0w", errors.ErrUnsupported)
}

func newAlarm() (alarm, error) { return newTimerAlarm(), nil }

// A netpollGate never parks, since this build has no eventfd.
type netpollGate struct{}

func (*netpollGate) pass() bool { return false }
func (*netpollGate) close()     {}

// enterSystemCall does nothing, since package net has made a system call for each datagram.
func enterSystemCall() {}
