package bench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// isolate asks for a new network namespace, which without root takes a user namespace too.
func isolate(attr *unix.SysProcAttr) {
	if attr.Cloneflags = unix.CLONE_NEWNET; os.Geteuid() != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
}

func whyNoIsolation(err error) string {
	return fmt.Sprintf("its server needs a network namespace to listen in, and this host refused one (%v); try sudo", err)
}

// sweepInIsolation has a worker start both ends, in a namespace with nothing but loopback.
func (p ucxPair) sweepInIsolation(ctx context.Context, worker []string, r *result) error {
	parent := p.client
	parent.cpus, parent.isolated = slices.Concat(p.client.cpus, p.server.cpus), true
	p.CPUs = parent.cpus
	err := parent.work(ctx, worker, p.job, func(measured result) { *r = measured })
	if refusal := new(fs.PathError); errors.As(err, &refusal) { // the worker did not start
		r.WhyNoUCX, err = whyNoIsolation(refusal.Err), nil
	}
	return err
}

// ucxInIsolation is that worker.
func (w *worker) ucxInIsolation(ctx context.Context) (err error) {
	r := result{Figures: make([]Figures, len(w.Sizes))}
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		r.WhyNoUCX = whyNoIsolation(err) // AppArmor may grant a namespace, and no rights in it.
	} else if r.Figures, err = (newUCXPair(w.job, loopbackSeat(w.CPUs[0]), loopbackSeat(w.CPUs[1]))).sweep(ctx); err != nil {
		return err
	}
	return w.out.Encode(r)
}
