package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// A namespace is an anonymous network namespace.
type namespace struct {
	handle  netns.NsHandle
	netlink *netlink.Handle

	closed   chan struct{}
	children sync.WaitGroup
}

func newNamespace() (*namespace, error) {
	ns := &namespace{handle: netns.None(), closed: make(chan struct{})}
	err := restoringNamespace(func() (err error) {
		ns.handle, err = netns.New()
		if err != nil {
			return fmt.Errorf("create a network namespace, which needs root: %w", err)
		}
		ns.netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		if err != nil {
			return fmt.Errorf("open netlink: %w", err)
		}
		// IPv6 would send its own packets on every new link. Loopback exists already, and keeps ::1.
		err = os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return port{ns: ns, name: "lo"}.set(true)
	})
	if err != nil {
		ns.close()
		return nil, err
	}
	return ns, nil
}

// restoringNamespace runs f, which may move its thread to another namespace, and moves
// the thread back even if f panics or ends a test.
func restoringNamespace(f func() error) error {
	runtime.LockOSThread()
	original, err := netns.Get()
	if err != nil {
		runtime.UnlockOSThread()
		return fmt.Errorf("find the present network namespace: %w", err)
	}
	defer func() {
		defer original.Close()
		// A thread that cannot return stays locked, so that it ends with its goroutine.
		if err := netns.Set(original); err == nil || errors.Is(err, os.ErrPermission) {
			runtime.UnlockOSThread()
		}
	}()
	return f()
}

func (ns *namespace) do(f func() error) error {
	return restoringNamespace(func() error {
		if err := netns.Set(ns.handle); err != nil {
			return fmt.Errorf("lab: enter a host: %w", err)
		}
		return f()
	})
}

// start starts cmd from a thread that is kept until the namespace closes, because
// the kernel sends the parent-death signal when the forking thread ends.
func (ns *namespace) start(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(unix.SysProcAttr)
	}
	cmd.SysProcAttr.Pdeathsig = unix.SIGKILL
	started := make(chan error)
	ns.children.Go(func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := ns.do(cmd.Start)
		process := cmd.Process
		started <- err
		if err == nil {
			<-ns.closed
			_ = process.Kill() // It may have ended long ago.
		}
	})
	return <-started
}

func (ns *namespace) close() error {
	if !ns.handle.IsOpen() {
		return nil
	}
	close(ns.closed)
	ns.children.Wait()
	if ns.netlink != nil {
		ns.netlink.Close()
	}
	return ns.handle.Close()
}
