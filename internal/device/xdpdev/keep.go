package xdpdev

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/route"
)

const (
	// carrierWait allows for a copper link, which takes several seconds to negotiate.
	carrierWait = 10 * time.Second
	carrierPoll = 10 * time.Millisecond
)

// awaitCarrier gives up in silence, since a device works on a link that comes up later.
func awaitCarrier(routes *route.Table, ifindex int) {
	deadline := time.Now().Add(carrierWait)
	for routes.AwaitsCarrier(ifindex) && time.Now().Before(deadline) {
		time.Sleep(carrierPoll)
	}
}

// A Keeper holds the steering program on some NICs and takes none of their queues. While
// it does, devices come and go without attaching or detaching, and so without a reset.
type Keeper struct {
	NICs     []string
	programs []*bpf.Program
	claims   []claim
}

// Keep attaches the program, in native mode, to the named interface of the calling thread's
// network namespace or to every NIC below it. It takes a bond's members one at a time, and
// the active one last, so that the bond keeps a link and fails over at most once.
func Keep(name string) (*Keeper, error) {
	routes, err := route.Open()
	if err != nil {
		return nil, err
	}
	defer routes.Close()
	nics, err := routes.NICs(name)
	if err != nil {
		return nil, err
	}
	if len(nics) == 0 {
		return nil, fmt.Errorf("%s is no Ethernet NIC and has none below it; name one that is", name)
	}
	k := new(Keeper)
	for _, nic := range nics {
		if err := k.keep(nic); err != nil {
			return nil, errors.Join(fmt.Errorf("keep the XDP program on %s: %w", nic.Name, err), k.Close())
		}
		if nic.Kind == "device" {
			awaitCarrier(routes, nic.Index)
		}
	}
	return k, nil
}

func (k *Keeper) keep(nic route.Interface) error {
	program, err := bpf.Share(nic.Index, bpf.Native)
	if err != nil {
		return err
	}
	k.programs = append(k.programs, program)
	k.NICs = append(k.NICs, nic.Name)
	// The claim only tells the doctor. If it is taken, another keeper has told it.
	if c, err := claimName(keeperName(nic.Index)); err == nil {
		k.claims = append(k.claims, c)
	}
	return nil
}

// Close lets go. Each program is detached once the last device on its NIC has closed too.
func (k *Keeper) Close() (err error) {
	for _, c := range k.claims {
		err = errors.Join(err, c.release())
	}
	for _, program := range k.programs {
		err = errors.Join(err, program.Close())
	}
	*k = Keeper{}
	return err
}

func keeperName(ifindex int) string { return "@xnic-keep/" + strconv.Itoa(ifindex) + "/" }

// Kept reports whether a keeper holds the program of an interface of the calling thread's
// network namespace. It needs no privileges, only /proc.
func Kept(ifindex int) bool { return countClaims(keeperName(ifindex)) > 0 }
