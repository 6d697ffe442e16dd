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
	err := excursion(func() (err error) {
		if ns.handle, err = netns.New(); err != nil {
			return fmt.Errorf("create a network namespace, which needs root: %w", err)
		}
		if ns.netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
			return fmt.Errorf("open netlink: %w", err)
		}
		// IPv6 would chatter on every new link. Loopback exists already, and keeps ::1.
		err = os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return port{ns, "lo"}.set(true)
	})
	if err != nil {
		ns.close()
		return nil, err
	}
	return ns, nil
}

// excursion runs f, which may move its thread to another namespace, and brings
// the thread home even if f panics or ends a test.
func excursion(f func() error) error {
	runtime.LockOSThread()
	home, err := netns.Get()
	if err != nil {
		runtime.UnlockOSThread()
		return fmt.Errorf("find the present network namespace: %w", err)
	}
	defer func() {
		defer home.Close()
		// A thread that is stuck abroad stays locked, and dies with its goroutine.
		if err := netns.Set(home); err == nil || errors.Is(err, os.ErrPermission) {
			runtime.UnlockOSThread()
		}
	}()
	return f()
}

func (ns *namespace) do(f func() error) error {
	return excursion(func() error {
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
